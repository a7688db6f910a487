import assert from 'node:assert/strict';
import type { JobMove } from '../../machines/job.js';
import { isDelayed, type JobRecord, liveAttempt, stateAfter, taskCounts, taskIndexesOf } from '../job.js';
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
  const { progress } = job;
  assert(progress.array, 'a task has no array');
  const array = counted(before ? counted(progress.array, before, -1) : expanded(state, job, progress.array), after, 1);
  return { ...array, startedAt: array.startedAt ?? after.attempts.at(-1)?.startedAt ?? null };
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
  const { pending, starting, running } = taskCounts(array);
  return pending + starting + running > 0;
}

/** Counts one more task as having a row. `next` skips tasks that already have one, as after a cancel of one task. */
function expanded(state: State, { row }: JobRecord, array: ArrayProgress): ArrayProgress {
  let { next } = array;
  while (next !== null && state.tasks.has(`${row.id}_${next}`)) next = taskIndexesOf(row).after(next) ?? null;
  return { ...array, next, unexpanded: array.unexpanded - 1 };
}

function counted(array: ArrayProgress, task: ProgressRow, sign: 1 | -1): ArrayProgress {
  let { cpuMs, maxRssBytes } = array.usage;
  for (const { usage } of task.attempts) {
    cpuMs += sign * usage.cpuMs;
    maxRssBytes = Math.max(maxRssBytes, usage.maxRssBytes);
  }
  return {
    ...array,
    counts: { ...array.counts, [task.state]: array.counts[task.state] + sign },
    delayed: array.delayed + (task.state === 'pending' && isDelayed(task) ? sign : 0),
    live: array.live + (liveAttempt(task) ? sign : 0),
    usage: { cpuMs, maxRssBytes },
  };
}
