import type { JobUpdate } from '../../protocol/jobs.js';
import { refuse, type Refusal } from '../../protocol/result.js';
import type { Command } from '../entries.js';
import { initialProgress, queueOf, type JobRecord } from '../job.js';
import { noSuchJob, noSuchQueue } from '../missing.js';
import type { JobRow } from '../rows.js';
import type { State } from '../state.js';
import { renewTimeLimit } from './attempts.js';
import type { Change } from './change.js';
import { addDependencies, dependenciesOf, objectionToDependencies } from './dependencies.js';
import { cancelJob } from './endings.js';
import { keepEnvironment } from './environments.js';

export type JobChange = (change: Change, job: JobRecord) => Refusal | undefined;

export function objectionToQueue(state: State, row: JobRow): Refusal | undefined {
  const name = queueOf(row);
  const queue = state.index.queues.get(name)?.row;
  if (!queue) return noSuchQueue(name);
  return queue.closed
    ? refuse('conflict', `the queue ${name} is closed; \`xce queues open ${name}\` opens it`)
    : undefined;
}

/** Makes the job's row and returns its id. An array also gets just one row, whatever its size. */
export function submit(
  change: Change,
  { owner, key, spec: { env, ...spec } }: Command & { type: 'jobSubmit' },
): Refusal | string {
  const { state, lsn, at } = change;
  const submitted: JobRow = { id: state.nextJobId, lsn, at, owner, key, spec };
  const dependencies = dependenciesOf(submitted);
  const objection = objectionToQueue(state, submitted) ?? objectionToDependencies(state, dependencies);
  if (objection) return objection;

  const row = env ? { ...submitted, environment: keepEnvironment(state, owner, env) } : submitted;
  state.nextJobId++;
  state.jobs.put(row);
  const job = { row, progress: initialProgress(row) };
  change.announceJob('job.submitted', job);
  addDependencies(change, job, dependencies);
  return job.progress.id;
}

/** Ownership is checked here, since a request can name a job whose submit is still ahead of it in the log. */
export function changeJob(
  change: Change,
  { id, owner, isAdmin }: { id: string; owner: string; isAdmin: boolean },
  act: JobChange,
): Refusal | undefined {
  const job = change.state.job(id);
  if (!job) return noSuchJob(change.state, id);
  return isAdmin || job.row.owner === owner
    ? act(change, job)
    : refuse('forbidden', `job ${id} belongs to ${job.row.owner}`);
}

/** A done or failed job is unchanged. Cancelling a cancelled job replaces its reason, so it is never revived. */
export const cancel: JobChange = (change, job) => {
  const { state, end } = job.progress;
  const ending = change.ending('cancelled');
  if (state === 'cancelled' && end) change.amend(job, { isHeld: false, end: { ...ending, at: end.at } });
  else cancelJob(change, job, ending);
  return undefined;
};

export const hold: JobChange = (change, job) => setHold(change, job, true);
export const release: JobChange = (change, job) => setHold(change, job, false);

/** An array that is under way can be held too: its running tasks go on, and no more start. */
function setHold(change: Change, job: JobRecord, isHeld: boolean): Refusal | undefined {
  const { id, state, array, end } = job.progress;
  if (job.parent)
    return refuse('invalid', `${id} is a task; only its whole array, ${job.row.id}, can be held or released`);
  if (job.progress.isHeld === isHeld || change.move(job, isHeld ? 'hold' : 'release', { isHeld })) return undefined;
  if (!array || end) return refuse('conflict', `job ${id} is ${state}, and only a pending job can be held`);
  change.amend(job, { isHeld }, isHeld ? 'job.held' : 'job.released');
  return undefined;
}

/** A job that has ended can be updated too, for its retry. */
export function update(updates: JobUpdate): JobChange {
  return (change, job) => {
    const { row, progress } = job;
    if (updates.maxRunning !== undefined && !progress.array)
      return refuse('invalid', `job ${row.id} is not an array, so it has no throttle`);
    change.amend(job, { updates: { ...progress.updates, ...updates } }, 'job.updated');
    if (updates.timeLimitMs === undefined) return undefined;
    if (progress.array) change.addCascade('limitTasks', row.id);
    else renewTimeLimit(change, change.state.job(row.id) ?? job);
    return undefined;
  };
}
