import type { JobUpdate } from '../../protocol/jobs.js';
import { refuse } from '../../protocol/result.js';
import { isLive, type JobRecord, queueOf } from '../job.js';
import type { JobChange } from './change.js';
import { brokenPrerequisite } from './dependencies.js';
import { reopen, retryJob } from './endings.js';
import { applyUpdate, objectionToUpdate } from './jobs.js';
import { objectionToQueue } from './policy.js';

/**
 * A retry keeps the job's id, and attempt numbers go on. An array reruns its failed tasks, and its cancelled tasks too
 * if the array itself was cancelled. The `updates` of a task are those of its array.
 */
export function retry(updates: JobUpdate | undefined): JobChange {
  return (change, job) => {
    const { state } = change;
    const { row, progress, parent } = job;
    const whole = { row, progress: parent ?? progress };
    // Level 1 takes an array for cancelled as soon as all that is left undone of it are cancelled tasks.
    const isCancelled =
      progress.array && state.level >= 2 ? progress.array.areUnexpandedCancelled : progress.state === 'cancelled';
    const broken = brokenPrerequisite(state, row.id);
    const objection =
      broken === undefined
        ? objectionTo(job, isCancelled)
        : `it depends on job ${broken}, which did not end as it needs`;
    if (objection !== undefined) return refuse('conflict', `job ${progress.id} cannot be retried: ${objection}`);
    const refusal = objectionToQueue(state, updates?.queue ?? queueOf(job)) ?? objectionToUpdate(state, whole, updates);
    if (refusal) return refusal;
    applyUpdate(change, whole, updates);
    if (parent?.end) reopen(change, state.job(row.id) ?? whole);
    retryJob(change, state.job(progress.id) ?? job, isCancelled ? 'retryAll' : 'retryFailed');
    return undefined;
  };
}

function objectionTo({ row, progress, parent }: JobRecord, isCancelled: boolean): string | undefined {
  const { state, end, array } = progress;
  if (array && (!end || (state === 'cancelled' && !isCancelled)))
    return array.counts.failed > 0
      ? undefined
      : `none of its tasks has failed${array.counts.cancelled > 0 ? '; retry a cancelled task by its own id' : ''}`;
  if (state !== 'failed' && state !== 'cancelled') return `it is ${state}`;
  if (isLive(progress)) return 'it is still being stopped';
  return parent?.array?.areUnexpandedCancelled ? `its whole array was cancelled, so retry ${row.id}` : undefined;
}
