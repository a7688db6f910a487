import assert from 'node:assert/strict';
import { tableOf } from '../machines/implement.js';
import { jobChart, type JobMove } from '../machines/job.js';
import { TaskIndexes } from '../protocol/array-range.js';
import type { JobState } from '../protocol/job-states.js';
import type { JobUpdate } from '../protocol/jobs.js';
import { limits } from '../protocol/limits.js';
import { defaultQueue } from '../protocol/queues.js';
import type { ArrayProgress, Attempt, DependencyRow, JobRow, ProgressRow, StoredSpec } from './rows.js';

/** A job's two rows, read together. A task shares its array's `row`, and has the array's progress as `parent`. */
export interface JobRecord {
  readonly row: JobRow;
  readonly progress: ProgressRow;
  readonly parent?: ProgressRow;
}

const parsedIndexes = new WeakMap<JobRow, TaskIndexes>();
/** The last range parsed. A small job row is a new object at each read, so `parsedIndexes` would always miss. */
let lastRange: { readonly range: string; readonly indexes: TaskIndexes | string } | undefined;

/** Where the job chart leads, if it allows the move. */
export const stateAfter = tableOf<JobState, JobMove>(jobChart);

export function splitId(id: string): { job: number; task: number | undefined } {
  const cut = id.indexOf('_');
  return cut < 0
    ? { job: Number(id), task: undefined }
    : { job: Number(id.slice(0, cut)), task: Number(id.slice(cut + 1)) };
}

function parseRange(range: string): TaskIndexes | string {
  if (lastRange?.range !== range) lastRange = { range, indexes: TaskIndexes.parse(range) };
  return lastRange.indexes;
}

export function indexesOfArray({ range = '', lines }: NonNullable<StoredSpec['array']>): TaskIndexes {
  const indexes = lines ? TaskIndexes.ofLines(lines.length) : parseRange(range);
  assert(typeof indexes !== 'string', 'a job has no range of tasks');
  return indexes;
}

export function taskIndexesOf(row: JobRow): TaskIndexes {
  let indexes = parsedIndexes.get(row);
  if (!indexes) parsedIndexes.set(row, (indexes = indexesOfArray(row.spec.array ?? {})));
  return indexes;
}

function untouched(id: string, isHeld: boolean): ProgressRow {
  return { id, state: 'pending', isHeld, retriesUsed: 0, attempts: [], end: null };
}

/** Undefined if that time has come. */
export function beginAfter(now: number, beginAt: string | null): number | undefined {
  return beginAt !== null && Date.parse(beginAt) > now ? Date.parse(beginAt) : undefined;
}

export function initialProgress(row: JobRow): ProgressRow {
  const { hold = false, beginAt } = row.spec;
  const plain = untouched(String(row.id), hold);
  const progress = beginAt === undefined ? plain : { ...plain, beginsAt: beginAfter(row.at, beginAt) };
  if (!row.spec.array) return progress;
  const indexes = taskIndexesOf(row);
  const array: ArrayProgress = {
    next: indexes.after(-1) ?? null,
    unexpanded: indexes.size,
    areUnexpandedCancelled: false,
    counts: { pending: 0, starting: 0, running: 0, done: 0, failed: 0, cancelled: 0 },
    delayed: 0,
    live: 0,
    startedAt: null,
    usage: { cpuMs: 0, maxRssBytes: 0 },
  };
  return { ...progress, array };
}

/** What a task that has no row of its own is like. */
export function unexpandedTask(id: string, { array, end }: ProgressRow): ProgressRow {
  const task = untouched(id, false);
  return array?.areUnexpandedCancelled ? { ...task, state: 'cancelled', end } : task;
}

export function taskCounts({ counts, unexpanded, areUnexpandedCancelled }: ArrayProgress): Record<JobState, number> {
  const state = areUnexpandedCancelled ? 'cancelled' : 'pending';
  return { ...counts, [state]: counts[state] + unexpanded };
}

export function pendingTasks({ counts, unexpanded, areUnexpandedCancelled }: ArrayProgress): number {
  return counts.pending + (areUnexpandedCancelled ? 0 : unexpanded);
}

export function updatesOf({ progress, parent = progress }: JobRecord): JobUpdate | undefined {
  return parent.updates;
}

export function queueOf(job: JobRecord): string {
  return updatesOf(job)?.queue ?? job.row.spec.queue ?? defaultQueue;
}

export function nameOf(job: JobRecord): string {
  const { name, command } = job.row.spec;
  const program = command?.[0];
  return (
    updatesOf(job)?.name ?? name ?? program?.slice(program.lastIndexOf('/') + 1).slice(0, limits.nameLength) ?? 'script'
  );
}

/** The tasks of a `numbered` array take the ids that follow its own. */
export function numberOf({ row, progress }: JobRecord): number {
  const task = row.spec.array?.numbered ? splitId(progress.id).task : undefined;
  return task === undefined ? row.id : row.id + 1 + taskIndexesOf(row).positionOf(task);
}

export function lineOf({ row, progress }: JobRecord): string | undefined {
  const { task } = splitId(progress.id);
  return task === undefined ? undefined : row.spec.array?.lines?.at(task - 1);
}

/** The job's priority, time limit and throttle: as submitted, or as updated since. */
export function settingsOf(job: JobRecord): Required<Pick<JobUpdate, 'priority' | 'timeLimitMs' | 'maxRunning'>> {
  const { spec } = job.row;
  const {
    priority = spec.priority ?? 0,
    timeLimitMs = spec.timeLimitMs ?? null,
    maxRunning = spec.array?.maxRunning ?? null,
  } = updatesOf(job) ?? {};
  return { priority, timeLimitMs, maxRunning };
}

/** How many attempts the job itself would let start now: of a task, of a plain job, or of an array's tasks. */
export function startable(job: JobRecord): number {
  const { state, isHeld, isBlocked, notBefore, beginsAt, end, array } = job.progress;
  if (isHeld || isBlocked || end || beginsAt !== undefined) return 0;
  if (!array) return state === 'pending' && notBefore === undefined ? 1 : 0;
  return Math.min(pendingTasks(array) - array.delayed, (settingsOf(job).maxRunning ?? Infinity) - array.live);
}

/** Whether a job or task could start now, as far as it and its array have a say. */
export function isReady(job: JobRecord): boolean {
  const { row, progress, parent } = job;
  return !progress.array && startable(job) > 0 && (!parent || startable({ row, progress: parent }) > 0);
}

export function liveAttempt({ attempts }: ProgressRow): Attempt | undefined {
  const last = attempts.at(-1);
  return last?.end === null ? last : undefined;
}

/** How far the clock has stepped since the attempt was assigned, given the cluster's `steppedMs` now. */
export function stepsDuring(attempt: Attempt, steppedMs: number): number {
  return steppedMs - (attempt.steppedMs ?? 0);
}

/** Whether it, or a task of it, still holds a share of a worker. */
export function isLive(progress: ProgressRow): boolean {
  return liveAttempt(progress) !== undefined || (progress.array?.live ?? 0) > 0;
}

/** It has ended, and no process of it is left. */
export function isOver(progress: ProgressRow): boolean {
  return progress.end !== null && !isLive(progress);
}

/** The attempt that is under way or was the last; for a pending job, the one to come. */
export function attemptNumber({ state, attempts }: ProgressRow): number {
  const last = attempts.at(-1)?.number ?? 0;
  return state === 'pending' ? last + 1 : Math.max(last, 1);
}

/** The attempt that `attemptNumber` names, if it has been made. */
export function currentAttempt({ state, attempts }: ProgressRow): Attempt | undefined {
  return state === 'pending' ? undefined : attempts.at(-1);
}

/** Whether a pending task is kept from starting by something of its own. */
export function isDelayed({ notBefore, isHeld }: ProgressRow): boolean {
  return notBefore !== undefined || isHeld;
}

/** The id of the job or task that a dependency is on. */
export function targetOf({ on, task }: Pick<DependencyRow, 'on' | 'task'>): string {
  return task === undefined ? String(on) : `${on}_${task}`;
}

export function dependencyKey(dependency: Pick<DependencyRow, 'job' | 'on' | 'task'>): string {
  return `${dependency.job} ${targetOf(dependency)}`;
}
