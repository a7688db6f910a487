import type { StopCause } from '../../machines/stop.js';
import type { Usage } from '../../protocol/jobs.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { allocationsOf, withAllocations } from '../allocations.js';
import type { Fact, WorkerIdentity } from '../entries.js';
import type { HeldAttempt } from '../indexes/loads.js';
import { type JobRecord, liveAttempt } from '../job.js';
import { type Allocation, type Attempt, changed, type Ending } from '../rows.js';
import type { State } from '../state.js';
import type { Change } from './change.js';
import { endAttempt, stopAfter, withAttempt } from './stops.js';

// What workers say of their allocations.

type FactOf<Type extends Fact['type']> = Extract<Fact, { type: Type }>;

/** One allocation of the attempt that is under way. */
interface Subject {
  readonly job: JobRecord;
  readonly attempt: Attempt;
  readonly allocation: Allocation;
  readonly nodeRank: number;
}

/** An attempt has started once its command has, on the first worker. That one is launched last. */
export function startAllocation(change: Change, fact: FactOf<'jobStart'>): void {
  about(change, fact, (subject) => {
    const { job, allocation, nodeRank } = subject;
    if (allocation.seen !== 'placed') return;
    const attempt = seeing(subject, 'running');
    if (nodeRank > 0) return change.amend(job, withAttempt(job, attempt));
    const started = withAttempt(job, changed(attempt, { startedAt: change.at }));
    if (!change.move(job, 'start', started)) change.amend(job, started);
  });
}

export function recordUsage(change: Change, fact: FactOf<'jobUsage'>): void {
  about(change, fact, (subject) => {
    const { job, allocation } = subject;
    const attempt = seeing(subject, allocation.seen, fact.usage);
    const stop = fact.exceeded && stopAfter(job, attempt, 'exceed', change.ending(fact.exceeded));
    change.amend(job, withAttempt(job, stop ? { ...attempt, stop } : attempt), stop && 'job.stopping');
  });
}

export function finishAllocation(change: Change, fact: FactOf<'jobFinish'>): void {
  const { exitCode, signal, usage, exceeded, message, wasStopped, worker } = fact;
  about(change, fact, (subject) => {
    // The other workers only hold their shares, so an end there is never the job's own result.
    if (subject.nodeRank > 0) {
      const end = subject.job.progress.end
        ? change.ending('cancelled')
        : change.ending(exceeded ?? 'signal', `its allocation on ${worker} was ended`);
      return endAllocation(change, subject, 'fail', end, usage);
    }
    const reason = exceeded ?? (exitCode === 0 ? null : signal === null ? 'exit-code' : 'signal');
    // A worker of level 1 does not say whether it has sent a signal.
    const mayBeStopped = wasStopped ?? (change.state.index.workers.get(worker)?.row.level ?? 1) < 2;
    endAllocation(
      change,
      subject,
      mayBeStopped ? 'fail' : 'finish',
      changed(change.ending(reason, message), { exitCode, signal }),
      usage,
    );
  });
}

/** A kill that overtakes its launch finds nothing on the worker, which is no fault of the worker's. */
export function reportFailure(change: Change, fact: FactOf<'jobFail'>): void {
  about(change, fact, (subject) => {
    const { job, attempt } = subject;
    const isUnstarted = attempt.startedAt === null;
    const where = attempt.allocations && fact.reason === 'launch-failed' ? `on ${fact.worker}: ` : '';
    const end =
      isUnstarted && job.progress.end ? change.ending('cancelled') : change.ending(fact.reason, where + fact.message);
    // The first worker is launched only once all the others run, so after any failed launch the command has not run.
    const moves = isUnstarted && fact.moves && attempt.stop?.state !== 'expiring';
    // A launch also fails when a stop overtakes it, and then the stop is its reason. A limit is not lifted by that.
    endAllocation(change, subject, moves ? 'requeue' : 'fail', moves ? (attempt.stop?.end ?? end) : end);
  });
}

/** Ends every allocation on a worker, in an order that does not depend on how its index was built. */
export function loseAllocations(change: Change, worker: string, end: Ending): void {
  for (const [id, { attempt, allocation }] of heldOn(change.state, worker))
    about(change, { ...allocation, id, attempt: attempt.number }, (subject) =>
      endAllocation(change, subject, 'fail', end),
    );
}

export function heldOn(state: State, worker: string): [string, HeldAttempt][] {
  return [...(state.index.workers.get(worker)?.attempts ?? [])].sort(([a], [b]) => (a < b ? -1 : 1));
}

/** The first allocation to end stops the rest, and the last ends the attempt. */
function endAllocation(change: Change, subject: Subject, cause: StopCause, end: Ending, usage?: Usage): void {
  const { job, attempt: before, nodeRank } = subject;
  const attempt = seeing(subject, 'ended', usage);
  const newStop = stopAfter(job, before, cause, end);
  let stop = newStop ?? before.stop ?? { state: 'cancelling', end };
  if (!newStop && nodeRank === 0 && stop.state !== 'ending') {
    const { exitCode, signal } = end;
    stop = {
      ...stop,
      end: { ...stop.end, exitCode, signal, message: stop.end.message ?? (usage ? end.message : null) },
    };
  }
  if (attempt.allocations?.some(({ seen }) => seen !== 'ended'))
    change.amend(job, withAttempt(job, { ...attempt, stop }), newStop && 'job.stopping');
  else endAttempt(change, job, attempt, stop);
}

/** A fact counts only for the attempt that is under way, and only from a worker that still holds a share of it. */
function about(change: Change, fact: AttemptKey & WorkerIdentity, act: (subject: Subject) => void): void {
  const job = change.state.job(fact.id);
  const attempt = job && liveAttempt(job.progress);
  if (!job || attempt?.number !== fact.attempt) return;
  const allocations = allocationsOf(attempt);
  const nodeRank = allocations.findIndex(({ worker }) => worker === fact.worker);
  const allocation = allocations[nodeRank];
  if (allocation?.incarnation === fact.incarnation && allocation.seen !== 'ended')
    act({ job, attempt, allocation, nodeRank });
}

/** The attempt with news of one allocation. Usage only grows. */
function seeing(
  { attempt, allocation, nodeRank }: Subject,
  seen: Allocation['seen'],
  told = allocation.usage,
): Attempt {
  const { cpuMs, maxRssBytes } = allocation.usage;
  const usage = { cpuMs: Math.max(cpuMs, told.cpuMs), maxRssBytes: Math.max(maxRssBytes, told.maxRssBytes) };
  return withAllocations(attempt, allocationsOf(attempt).with(nodeRank, changed(allocation, { seen, usage })));
}
