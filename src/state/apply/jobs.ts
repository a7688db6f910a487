import type { JobUpdate } from '../../protocol/jobs.js';
import { type Refusal, refuse } from '../../protocol/result.js';
import { resizeIn, sizeOf } from '../demand.js';
import type { Command } from '../entries.js';
import { beginAfter, initialProgress, type JobRecord, liveAttempt, queueOf, taskIndexesOf } from '../job.js';
import { noSuchJob } from '../missing.js';
import type { JobRow } from '../rows.js';
import type { State } from '../state.js';
import type { Change, JobChange } from './change.js';
import { addDependencies, dependenciesOf, objectionToDependencies } from './dependencies.js';
import { cancelJob } from './endings.js';
import { keepEnvironment, withoutEnvironment } from './environments.js';
import { objectionToPolicy, objectionToQueue, updated } from './policy.js';
import { renewTimeLimit } from './running.js';

/** Makes the job's row and returns its id. An array also gets just one row, whatever its size. */
export function submit(change: Change, { owner, key, spec: given }: Command & { type: 'jobSubmit' }): Refusal | string {
  const { state, lsn, at } = change;
  const hasEnvironment = (given.env ?? given.envPatterns ?? given.context) !== undefined;
  const spec = hasEnvironment ? withoutEnvironment(given) : given;
  const plain: JobRow = { id: state.nextJobId, lsn, at, owner, key, spec };
  const submitted: JobRow = given.envPatterns ? { ...plain, hasPatterns: true } : plain;
  const dependencies = dependenciesOf(state, submitted);
  const initial = { row: submitted, progress: initialProgress(submitted) };
  const { progress } = updated(state, initial);
  const objection =
    objectionToQueue(state, queueOf(initial)) ??
    objectionToPolicy(state, { row: submitted, progress }) ??
    objectionToDependencies(state, dependencies);
  if (objection) return objection;
  const row = hasEnvironment ? { ...submitted, environment: keepEnvironment(state, owner, given) } : submitted;
  state.nextJobId += 1 + (spec.array?.numbered ? taskIndexesOf(row).size : 0);
  state.jobs.put(row);
  if (progress.updates) state.progress.put(progress);
  const job = { row, progress };
  change.announceJob('job.submitted', job);
  addDependencies(change, job, dependencies);
  return progress.id;
}

/** Ownership is checked here, since a request can name a job whose submit is still ahead of it in the log. */
export function changeJob(
  change: Change,
  { id, owner, isAdmin }: { id: string; owner: string; isAdmin: boolean },
  act: JobChange,
): ReturnType<JobChange> {
  const job = change.state.job(id);
  if (!job) return noSuchJob(change.state, id);
  return isAdmin || job.row.owner === owner
    ? act(change, job)
    : refuse('forbidden', `job ${id} belongs to ${job.row.owner}`);
}

/** A done or failed job is unchanged. Cancelling a cancelled job replaces its reason, so it is never revived. */
export function cancel(by: string): JobChange {
  return (change, job) => {
    const { state, end } = job.progress;
    const ending = { ...change.ending('cancelled'), by: change.state.level >= 2 ? (end?.by ?? by) : undefined };
    if (state === 'cancelled' && end) change.amend(job, { isHeld: false, end: { ...ending, at: end.at } });
    else cancelJob(change, job, ending);
    return undefined;
  };
}

export const hold: JobChange = (change, job) => setHold(change, job, true);
export const release: JobChange = (change, job) => setHold(change, job, false);

/** An array that is under way can be held too: its running tasks go on, and no more start. */
function setHold(change: Change, job: JobRecord, isHeld: boolean): Refusal | undefined {
  const { id, state, array, end } = job.progress;
  const { level } = change.state;
  if (job.parent && level < 2)
    return refuse(
      'invalid',
      `${id} is a task; until \`xce cluster upgrade\`, only its whole array can be held or released`,
    );
  if (!isHeld && array?.delayed && level >= 2) change.addCascade('releaseTasks', job.row.id);
  if (job.progress.isHeld === isHeld || change.move(job, isHeld ? 'hold' : 'release', { isHeld })) return undefined;
  if (!array || end) return refuse('conflict', `job ${id} is ${state}, and only a pending job can be held`);
  change.amend(job, { isHeld }, isHeld ? 'job.held' : 'job.released');
  return undefined;
}

/** A job that has ended can be updated too, for its retry. */
export function update(updates: JobUpdate): JobChange {
  return (change, job) => {
    if (job.parent) return refuse('invalid', `${job.progress.id} is a task; update its array, ${job.row.id}`);
    const objection = objectionToUpdate(change.state, job, updates);
    if (!objection) applyUpdate(change, job, updates);
    return objection;
  };
}

/** An array can be resized while tasks of it run, which keep their size. */
export function objectionToUpdate(state: State, job: JobRecord, updates: JobUpdate | undefined): Refusal | undefined {
  const { row, progress } = job;
  const { maxRunning, queue, beginAt, gpuType } = updates ?? {};
  if (maxRunning !== undefined && !progress.array)
    return refuse('invalid', `job ${row.id} is not an array, so it has no throttle`);
  if (liveAttempt(progress) && (resizeIn(updates) || beginAt !== undefined))
    return refuse(
      'conflict',
      `job ${row.id} holds a worker, so its size, queue and begin cannot change; \`xce requeue --hold ${row.id}\` stops it`,
    );
  const after = updated(state, job, updates);
  if (gpuType && sizeOf(row, after.progress.updates).gpus === 0)
    return refuse('invalid', 'gpuType: needs a number of gpus');
  return (queue === undefined ? undefined : objectionToQueue(state, queue)) ?? objectionToPolicy(state, after);
}

export function applyUpdate(change: Change, job: JobRecord, given: JobUpdate | undefined): void {
  const { row, progress } = job;
  const { updates, hasQueuesLimit } = updated(change.state, job, given).progress;
  if (updates === progress.updates) return;
  const beginsAt = given?.beginAt === undefined ? progress.beginsAt : beginAfter(change.at, given.beginAt);
  change.amend(job, { updates, hasQueuesLimit, beginsAt }, 'job.updated');
  if (given?.timeLimitMs === undefined) return;
  if (progress.array) change.addCascade('limitTasks', row.id);
  else renewTimeLimit(change, change.state.job(row.id) ?? job);
}
