// Holds how each job ended against what its submitter asked for and was told, and against what really ran.
import type { Job, JobSpec } from '../../../src/protocol/jobs.js';
import type { SimCluster } from '../cluster.js';
import type { History } from './history.js';
import type { Report } from './report.js';

export interface Submission {
  readonly spec: JobSpec;
  readonly exitCode: number;
  retryCalls: number;
  shortestLimitMs: number;
  id?: string;
  isRejected?: boolean;
  /** The cluster was at level 2 when it was submitted, so no worker's full disk may cost it anything. */
  mayMove?: boolean;
  mayBeCancelled?: boolean;
  mayBeRequeued?: boolean;
  isKnownEnded?: boolean;
}

interface Evidence {
  cluster: SimCluster;
  history: History;
  report: Report;
  /** By key, which is also the job's name. */
  submissions: ReadonlyMap<string, Submission>;
}

export const endedStates = ['done', 'failed', 'cancelled'];

export function checkOutcomes(evidence: Evidence) {
  const { cluster, history, report, submissions } = evidence;
  const leader = cluster.leader();
  const jobs = leader.jobs();
  for (const [key, { id, isRejected }] of submissions) {
    const ids = jobs.filter(({ name }) => name === key).map((job) => job.id);
    const rejected = isRejected ? ', which was rejected,' : '';
    report.require(ids.length <= (isRejected ? 0 : 1), `${key}${rejected} became ${ids.join(' and ')}`);
    report.require(id === undefined || ids[0] === id || history.hasPurged(id), `the confirmed job ${id} is lost`);
  }
  for (const job of jobs) {
    const submission = submissions.get(job.name);
    if (!submission) return report.violation(`job ${job.id} was never submitted`);
    const units = job.array ? leader.tasksOf(job.id) : [job];
    report.require(endedStates.includes(job.state), `job ${job.id} never ended`);
    report.require(
      (job.state === 'done') === units.every(({ state }) => state === 'done'),
      `job ${job.id} and its tasks disagree`,
    );
    const prerequisite = jobs.find(({ id }) => id === submission.spec.afterOk?.[0]);
    const hasRun = units.some(({ id }) => cluster.executionsOf(id).length > 0);
    report.require(!hasRun || (prerequisite?.state ?? 'done') === 'done', `job ${job.id} ran after a failure`);
    for (const unit of units) checkAttempts(evidence, submission, unit);
  }
}

function checkAttempts({ cluster, report }: Evidence, submission: Submission, { id, state, reason, attempts }: Job) {
  const { spec, exitCode, mayBeCancelled, retryCalls, shortestLimitMs } = submission;
  const ran = cluster.executionsOf(id);
  const isGang = spec.nodes !== undefined;
  const isFree = (cause: string | null) =>
    (cause === 'requeued' && submission.mayBeRequeued === true) ||
    (cause === 'preempted' && spec.queue === undefined) ||
    (cause === 'worker-lost' && spec.requeueOn !== undefined);
  const isAbandoned = reason === 'dependency-failed' && (spec.afterOk ?? spec.afterFail ?? spec.afterAny) !== undefined;
  report.count(`${id.includes('_') ? 'task' : 'job'} ended: ${reason ?? state}`);
  report.require(state !== 'cancelled' || mayBeCancelled === true || isAbandoned, `nobody cancelled job ${id}`);
  report.require(
    attempts.filter(({ reason }) => reason !== 'launch-failed' && !isFree(reason)).length <=
      (spec.retries! + 1) * (retryCalls + 1) && ran.every((attempt) => attempt <= attempts.length),
    `job ${id} ran too often`,
  );
  // A job that no worker can launch fails at its first launch, whatever else was wrong with that one.
  const isDiskToBlame =
    reason === 'launch-failed' && /ENOSPC/.test(attempts.at(-1)?.message ?? '') && spec.cwd !== '/nowhere';
  report.require(!(isDiskToBlame && submission.mayMove), `job ${id} failed for its worker's full disk`);
  for (const attempt of attempts) {
    const isUnsure = cluster.workers.some(({ name, machine }) => name === attempt.worker && machine.mayBeUnsure);
    report.require(
      !attempt.message?.includes('found no process') || ran.includes(attempt.attempt) || isUnsure || isGang,
      `attempt ${attempt.attempt} of job ${id} was lost to a mere crash of its worker, and never ran`,
    );
    const wasOvertaken = attempt.message?.includes('stopped before it started');
    const isUnlaunched = attempt.reason === 'launch-failed' && !ran.includes(attempt.attempt) && !wasOvertaken;
    const isTrue = attempt.exitCode === exitCode && ran.includes(attempt.attempt);
    // A gang's other workers count from their own starts, which a fault can put long before the command's.
    const isOverdue = attempt.reason === 'time-limit' && (isGang ? 1e9 : Number(spec.command![1])) >= shortestLimitMs;
    const isCancelled = mayBeCancelled && (attempt.reason === 'cancelled' || attempt.signal === 'SIGTERM');
    report.require(
      isTrue ||
        isUnlaunched ||
        isOverdue ||
        isCancelled ||
        isFree(attempt.reason) ||
        attempt.reason === 'worker-lost' ||
        state === 'cancelled',
      `attempt ${attempt.attempt} of job ${id} has a false result: ${JSON.stringify(attempt)}`,
    );
  }
}
