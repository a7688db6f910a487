import assert from 'node:assert/strict';
import type { JobMove } from '../../machines/job.js';
import { liveAttempt, taskCounts, taskIndexesOf, type JobRecord } from '../job.js';
import type { ArrayProgress, Ending, ProgressRow } from '../rows.js';
import { choreKey } from '../state.js';
import type { Change } from './change.js';

export const retryChores = ['retryFailed', 'retryAll', 'revive'] as const;

/** Brings an array up to date with one of its tasks, which has no `before` if it has only now been given a row. */
export function followTask(change: Change, job: JobRecord, before: ProgressRow | undefined, after: ProgressRow): void {
  const { row, progress } = job;
  assert(progress.array, 'a task has no array');
  const array = counted(before ? counted(progress.array, before, -1) : expanded(change, job, progress.array), after, 1);
  const startedAt = array.startedAt ?? after.attempts.at(-1)?.startedAt ?? null;
  const changes = { array: { ...array, startedAt } };
  const move = after.state === 'starting' ? 'assign' : after.state === 'running' ? 'start' : undefined;
  if (!move || !change.move(job, move, changes)) change.amend(job, changes);
  // Asked here first, which spares all but the last task a second reading of the array's row.
  if (after.end && !hasTasksLeft(array)) maybeConclude(change, row.id);
}

/** An array ends with its last task, and is done only if every task is. */
export function maybeConclude(change: Change, id: number): void {
  const { state } = change;
  const job = state.job(id);
  const array = job?.progress.array;
  if (!job || !array || job.progress.end || hasTasksLeft(array)) return;
  if (retryChores.some((kind) => state.chores.has(choreKey({ kind, job: id })))) return;
  const end = (move: JobMove, ending: Ending): boolean => change.move(job, move, { isHeld: false, end: ending });
  const [firstFailed] = state.index.failedTasks.of(id);
  const failure = state.tasks.get(`${id}_${firstFailed}`);
  const hasEnded = failure?.end
    ? end(job.progress.state === 'pending' ? 'failAgain' : 'fail', failedLike(change, failure.id, failure.end))
    : taskCounts(array).cancelled === 0 && end('succeed', { ...change.ending(null), exitCode: 0 });
  if (!hasEnded) end('cancel', change.ending('cancelled'));
}

function hasTasksLeft(array: ArrayProgress): boolean {
  const { pending, starting, running } = taskCounts(array);
  return pending + starting + running > 0;
}

function failedLike(change: Change, task: string, { reason, exitCode, signal }: Ending): Ending {
  return { ...change.ending(reason, `its lowest failed task is ${task}`), exitCode, signal };
}

/** Tasks can be given rows out of turn, by a cancel. */
function expanded({ state }: Change, { row }: JobRecord, array: ArrayProgress): ArrayProgress {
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
    delayed: array.delayed + (task.notBefore === undefined ? 0 : sign),
    live: array.live + (liveAttempt(task) ? sign : 0),
    usage: { cpuMs, maxRssBytes },
  };
}
