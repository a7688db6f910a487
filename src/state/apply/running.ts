import { type Refusal, refuse } from '../../protocol/result.js';
import type { Signal } from '../../protocol/signals.js';
import { sizeOf } from '../demand.js';
import { isLive, type JobRecord, liveAttempt, queueOf, settingsOf } from '../job.js';
import type { Attempt, CascadeRow } from '../rows.js';
import { cascadeKey, type State } from '../state.js';
import type { Change, JobChange } from './change.js';
import { cancelJob } from './endings.js';
import { stopAttempt, withAttempt } from './stops.js';

// What an owner can ask of a job that runs.

/** A worker that is away for longer than this many signals misses the earlier ones. */
const maxKeptSignals = 16;

function notRunning({ progress: { id, state } }: JobRecord): Refusal {
  return refuse(
    'conflict',
    `job ${id} is ${state === 'running' ? 'stopping' : state}, and this is for a job that runs`,
  );
}

function objectionToWorker({ index }: State, { worker }: Attempt, what: string): Refusal | undefined {
  const isTooOld = (index.workers.get(worker)?.row.level ?? 1) < 2;
  return isTooOld ? refuse('conflict', `the worker ${worker} is too old for ${what}; upgrade xce there`) : undefined;
}

/** An array's tasks are gone through by a cascade, which holds one order at a time. */
function orderTasks(
  change: Change,
  job: JobRecord,
  kind: 'signalTasks' | 'requeueTasks',
  order: Omit<NonNullable<CascadeRow['order']>, 'at'>,
): Refusal | undefined {
  const { id } = job.row;
  if (!isLive(job.progress)) return refuse('conflict', `no task of job ${id} is running`);
  if (change.state.cascades.has(cascadeKey({ kind, job: id })))
    return refuse('too_many_requests', `the last such request is still reaching the tasks of job ${id}`);
  change.addCascade(kind, id, { order: { at: change.at, ...order } });
  return undefined;
}

export function signal(sent: Signal): JobChange {
  return (change, job) => {
    if (job.progress.array) return orderTasks(change, job, 'signalTasks', { signal: sent });
    const attempt = liveAttempt(job.progress);
    if (!attempt) return notRunning(job);
    const objection = objectionToWorker(change.state, attempt, 'signals');
    if (objection) return objection;
    const { signals: earlier = [] } = attempt;
    const signals = [...earlier, { ...sent, number: (earlier.at(-1)?.number ?? 0) + 1 }].slice(-maxKeptSignals);
    change.amend(job, withAttempt(job, { ...attempt, signals }), 'job.signalled');
    return undefined;
  };
}

export function requeue(hold: boolean | undefined): JobChange {
  return (change, job) => {
    const { row, progress } = job;
    if (row.spec.noRequeue) return refuse('conflict', `job ${progress.id} was submitted never to be requeued`);
    if (progress.array) return orderTasks(change, job, 'requeueTasks', { hold });
    if (stopAttempt(change, job, 'requeue', change.ending('requeued'), hold)) return undefined;
    const attempt = liveAttempt(progress);
    if (progress.end || attempt?.stop?.state !== 'requeueing') return notRunning(job);
    if (hold) change.amend(job, withAttempt(job, { ...attempt, stop: { ...attempt.stop, hold } }));
    return undefined;
  };
}

/** The caller of an attached job has its result. One that has ended, or is being stopped, stays as it is. */
export function conclude(exitCode: number): JobChange {
  return (change, job) => {
    const { row, progress } = job;
    if (!row.spec.attached) return refuse('invalid', `job ${progress.id} is not attached, and ends with its command`);
    const end = { ...change.ending(exitCode === 0 ? null : 'exit-code'), exitCode };
    if (progress.state === 'pending' || progress.state === 'starting')
      cancelJob(change, job, change.ending('cancelled'));
    else if (!liveAttempt(progress)?.stop) stopAttempt(change, job, 'finish', end);
    return undefined;
  };
}

/** Returns the attempt and the step, with a dot between them. A number is never given twice. */
export const numberStep: JobChange = (change, job) => {
  const { id, array, end } = job.progress;
  if (array) return refuse('invalid', `job ${id} is an array; name one of its tasks`);
  const attempt = liveAttempt(job.progress);
  // A command can ask for a step before the news of its own start is here.
  if (!attempt || end || attempt.stop) return notRunning(job);
  const objection = objectionToWorker(change.state, attempt, 'steps');
  if (objection) return objection;
  const steps = (attempt.steps ?? 0) + 1;
  change.amend(job, withAttempt(job, { ...attempt, steps }));
  return `${attempt.number}.${steps}`;
};

/** Brings an attempt that is under way into line with an update of its job, unless that is in another queue by now. */
export function renewTimeLimit(change: Change, job: JobRecord): void {
  const attempt = liveAttempt(job.progress);
  const { timeLimitMs } = settingsOf(job);
  if (attempt && sizeOf(job.row, attempt.resize).queue === queueOf(job))
    change.amend(job, withAttempt(job, { ...attempt, timeLimitMs }), job.parent && 'job.updated');
}
