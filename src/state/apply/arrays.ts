import assert from 'node:assert/strict';
import type { JobMove } from '../../machines/job.js';
import { isDelayed, type JobRecord, liveAttempt, pendingTasks, stateAfter, taskCounts, taskIndexesOf } from '../job.js';
import type { ArrayProgress, Ending, ProgressRow } from '../rows.js';
import { cascadeKey, type State } from '../state.js';

export const retryCascades = ['retryFailed', 'retryAll', 'revive'] as const;

/** An array's progress once one of its tasks has changed. The task has no `before` if it only now gets a row. */
export function arrayAfter(
  state: State,
  job: JobRecord,
  before: ProgressRow | undefined,
  after: ProgressRow,
): ArrayProgress {
  const { array } = job.progress;
  assert(array, 'a task has no array');
  const { pending, starting, running, done, failed, cancelled } = array.counts;
  // Every change of a task comes through here, and V8 builds an object that is spelled out far faster than a spread.
  const sums = {
    next: before ? array.next : nextUnexpanded(state, job, array),
    unexpanded: array.unexpanded - (before ? 0 : 1),
    areUnexpandedCancelled: array.areUnexpandedCancelled,
    counts: { pending, starting, running, done, failed, cancelled },
    delayed: array.delayed,
    live: array.live,
    startedAt: array.startedAt ?? after.attempts.at(-1)?.startedAt ?? null,
    usage: { cpuMs: array.usage.cpuMs, maxRssBytes: array.usage.maxRssBytes },
  };
  function count(task: ProgressRow, sign: 1 | -1): void {
    sums.counts[task.state] += sign;
    if (task.state === 'pending' && isDelayed(task)) sums.delayed += sign;
    if (liveAttempt(task)) sums.live += sign;
    for (const { usage } of task.attempts) {
      sums.usage.cpuMs += sign * usage.cpuMs;
      sums.usage.maxRssBytes = Math.max(sums.usage.maxRssBytes, usage.maxRssBytes);
    }
  }
  if (before) count(before, -1);
  count(after, 1);
  return sums;
}

/** An array ends with its last task, and is done only if every task is. Undefined if it does not end now. */
export function conclusionOf(
  state: State,
  { row, progress }: JobRecord,
): { move: JobMove; end: Partial<Ending> } | undefined {
  const { array } = progress;
  if (!array || progress.end || hasTasksLeft(array)) return undefined;
  if (retryCascades.some((kind) => state.cascades.has(cascadeKey({ kind, job: row.id })))) return undefined;
  const [firstFailed] = state.index.failedTasks.of(row.id);
  const failure = state.tasks.get(`${row.id}_${firstFailed}`);
  if (failure?.end) {
    const { reason, exitCode, signal } = failure.end;
    const move = progress.state === 'pending' ? 'failAgain' : 'fail';
    const message = `its lowest failed task is ${failure.id}`;
    if (stateAfter(progress.state, move)) return { move, end: { reason, message, exitCode, signal } };
  } else if (taskCounts(array).cancelled === 0 && stateAfter(progress.state, 'succeed')) {
    return { move: 'succeed', end: { exitCode: 0 } };
  }
  return { move: 'cancel', end: { reason: 'cancelled' } };
}

export function hasTasksLeft(array: ArrayProgress): boolean {
  return pendingTasks(array) + array.counts.starting + array.counts.running > 0;
}

/** It skips tasks that already have a row, as after a cancel of one task. */
function nextUnexpanded(state: State, { row }: JobRecord, { next }: ArrayProgress): number | null {
  while (next !== null && state.tasks.has(`${row.id}_${next}`)) next = taskIndexesOf(row).after(next) ?? null;
  return next;
}
