import { isLive, splitId, type JobRecord } from '../job.js';
import type { Ending } from '../rows.js';
import { choreKey, type State } from '../state.js';
import type { Change } from './change.js';

/** The job itself, or those of an array's tasks, that hold a share of a worker. */
export function heldBy(state: State, { row, progress }: JobRecord): string[] {
  if (!progress.array) return isLive(progress) ? [progress.id] : [];
  const ids = [...state.index.workers.values()].flatMap(({ attempts }) => [...attempts.keys()]);
  // Sorted, because an index's order depends on whether it was built live or from a snapshot.
  return ids.filter((id) => splitId(id).job === row.id).sort();
}

/** An array's running tasks are cancelled at once, those that have no row by one flag, and the rest as a chore. */
export function cancelJob(change: Change, job: JobRecord, end: Ending, isHeld = false): void {
  const { state } = change;
  const { array } = job.progress;
  const changes = { isHeld, notBefore: undefined, end, array: array && { ...array, areUnexpandedCancelled: true } };
  if (!change.move(job, 'cancel', changes) || !array) return;
  for (const kind of ['retryFailed', 'retryAll'] as const) state.chores.delete(choreKey({ kind, job: job.row.id }));
  for (const id of heldBy(state, job)) {
    const task = state.job(id);
    if (task) cancelJob(change, task, end);
  }
  if (array.counts.pending > 0) change.addChore('cancelTasks', job.row.id);
}

/** Back to pending, with all its retries ahead of it. */
export function reopen(change: Change, job: JobRecord): boolean {
  const isBlocked = !job.parent && change.state.index.prerequisites.sizeOf(job.row.id) > 0;
  return change.move(job, 'retry', { end: null, retriesUsed: 0, isBlocked: isBlocked || undefined });
}

/** An array reruns its failed tasks and, if it was cancelled, its cancelled ones. */
export function retryJob(change: Change, job: JobRecord): void {
  const { row, progress } = job;
  const { array } = progress;
  if (!array) return void reopen(change, job);
  const wasCancelled = progress.state === 'cancelled';
  const retried = { ...array, failure: null, areUnexpandedCancelled: array.areUnexpandedCancelled && !wasCancelled };
  change.state.chores.delete(choreKey({ kind: 'cancelTasks', job: row.id }));
  if (!reopen(change, { row, progress: { ...progress, array: retried } }))
    change.amend(job, { array: retried }, 'job.retried');
  change.addChore(wasCancelled ? 'retryAll' : 'retryFailed', row.id);
}
