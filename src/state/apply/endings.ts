import type { JobRecord } from '../job.js';
import type { Ending } from '../rows.js';
import { cascadeKey } from '../state.js';
import { retryCascades } from './arrays.js';
import type { Change, ProgressChanges } from './change.js';
import { mustWait } from './singletons.js';

/** Cancels a job. In an array, one flag cancels the tasks that have no row, and a cascade cancels the others. */
export function cancelJob(
  change: Change,
  job: JobRecord,
  end: Ending,
  kept: ProgressChanges = { isHeld: false },
): void {
  const { row, progress } = job;
  const array = progress.array && { ...progress.array, areUnexpandedCancelled: true };
  if (!change.move(job, 'cancel', { ...kept, notBefore: undefined, end, array }) || !array) return;
  for (const kind of retryCascades) change.state.cascades.delete(cascadeKey({ kind, job: row.id }));
  change.addCascade('cancelTasks', row.id);
}

/** Moves a job back to pending, and resets its counts of retries and requeues. */
export function reopen(change: Change, job: JobRecord): boolean {
  const isBlocked = !job.parent && mustWait(change.state, job);
  return change.move(job, 'retry', {
    end: null,
    retriesUsed: 0,
    isBlocked: isBlocked || undefined,
    requeues: undefined,
  });
}

/** `kind` says which of an array's tasks run again. */
export function retryJob(change: Change, job: JobRecord, kind: (typeof retryCascades)[number]): void {
  const { row, progress } = job;
  if (!progress.array) return void reopen(change, job);
  const array = { ...progress.array, areUnexpandedCancelled: false };
  change.state.cascades.delete(cascadeKey({ kind: 'cancelTasks', job: row.id }));
  if (!reopen(change, { row, progress: { ...progress, array } })) change.amend(job, {}, 'job.retried');
  change.addCascade(kind, row.id);
}
