import type { Job } from '../protocol/jobs.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import { isoTime } from '../protocol/time.js';
import {
  attemptNumber,
  currentAttempt,
  lineOf,
  nameOf,
  queueOf,
  splitId,
  taskCounts,
  taskIndexesOf,
  settingsOf,
  type JobRecord,
} from './job.js';
import type { Attempt } from './rows.js';
import type { State } from './state.js';
import { Waits, type Obstacles } from './waiting.js';

type Page = OutputOf<'listJobs'>;

const defaultPageSize = 100;
/** A page ends early at any of these bounds, so that no list holds up heartbeats or outgrows a frame. */
const maxScannedJobs = 5000;
const maxScannedWorkers = 100_000;
const maxPageCharacters = 4 * 1024 * 1024;

function timeOrNull(timeMs: number | null | undefined): string | null {
  return typeof timeMs === 'number' ? isoTime(timeMs) : null;
}

function describeAttempt({ number, worker, assignedAt, startedAt, usage, end }: Attempt): Job['attempts'][number] {
  return {
    attempt: number,
    worker,
    assignedAt: isoTime(assignedAt),
    startedAt: timeOrNull(startedAt),
    finishedAt: timeOrNull(end?.at),
    reason: end?.reason ?? null,
    message: end?.message ?? null,
    exitCode: end?.exitCode ?? null,
    signal: end?.signal ?? null,
    usage,
  };
}

export function summarizeJob(job: JobRecord, waits: Waits): Job {
  const { row, progress, parent } = job;
  const { spec } = row;
  const { array, end } = progress;
  const attempt = currentAttempt(progress);
  const why = progress.state === 'pending' || (progress.isHeld && !end) ? waits.why(job) : end;
  const { priority, timeLimitMs, maxRunning } = settingsOf(job);
  const { afterOk = [], afterFail = [], afterAny = [] } = parent ? {} : spec;
  return {
    id: progress.id,
    name: nameOf(row),
    queue: queueOf(row),
    owner: row.owner,
    command: spec.command ?? null,
    args: spec.args ?? [],
    state: progress.state,
    reason: why?.reason ?? null,
    message: why?.message ?? null,
    exitCode: end?.exitCode ?? null,
    signal: end?.signal ?? attempt?.end?.signal ?? null,
    attempt: attemptNumber(progress),
    worker: attempt?.worker ?? null,
    submittedAt: isoTime(row.at),
    startedAt: timeOrNull((array ?? attempt)?.startedAt),
    finishedAt: timeOrNull(end?.at),
    usage: (array ?? attempt)?.usage ?? { cpuMs: 0, maxRssBytes: 0 },
    cwd: spec.cwd ?? null,
    cpus: spec.cpus ?? 1,
    memoryBytes: spec.memoryBytes ?? null,
    gpus: spec.gpus ?? 0,
    resources: spec.resources ?? {},
    priority,
    timeLimitMs,
    retries: spec.retries ?? 0,
    output: spec.output ?? null,
    error: spec.error ?? null,
    afterOk,
    afterFail,
    afterAny,
    attempts: progress.attempts.map(describeAttempt),
    array: array && { size: taskIndexesOf(row).size, range: spec.array?.range ?? null, maxRunning },
    tasks: array && taskCounts(array),
    line: lineOf(job),
  };
}

export function describeJob(state: State, job: JobRecord, obstacles?: Obstacles): Job {
  return {
    ...summarizeJob(job, new Waits(state, obstacles)),
    script: job.row.spec.script,
    env: state.environmentOf(job.row),
    context: job.row.spec.context,
  };
}

function pageOf(
  state: State,
  waits: Waits,
  candidates: Iterable<JobRecord>,
  limit: number | undefined,
  isWanted: (job: JobRecord) => boolean,
): Page {
  const jobs: Job[] = [];
  let [scanned, characters] = [0, 0];
  let last: string | null = null;
  for (const job of candidates) {
    const isFull =
      jobs.length === (limit ?? defaultPageSize) ||
      scanned++ === maxScannedJobs ||
      characters > maxPageCharacters ||
      waits.workersScanned > maxScannedWorkers;
    if (isFull) return { jobs, next: last };
    last = job.progress.id;
    characters += job.parent
      ? state.tasks.lengthOf(last)
      : state.jobs.lengthOf(job.row.id) + state.progress.lengthOf(last);
    if (!isWanted(job)) continue;
    if (job.parent) characters += JSON.stringify([job.row.spec.command, job.row.spec.args, lineOf(job)]).length;
    jobs.push(summarizeJob(job, waits));
  }
  return { jobs, next: null };
}

export function listJobs(
  state: State,
  { queue, owner, limit, order, after, ...query }: InputOf<'listJobs'>,
  obstacles?: Obstacles,
): Page {
  const ids = query.state ? state.index.jobsByState[query.state] : state.index.jobs;
  const following = (id: number): number | undefined => (order === 'newest' ? ids.before(id) : ids.after(id));
  function* candidates(): Generator<JobRecord> {
    for (
      let id = following(Number(after ?? (order === 'newest' ? Infinity : 0)));
      id !== undefined;
      id = following(id)
    ) {
      const job = state.job(id);
      if (job) yield job;
    }
  }
  return pageOf(
    state,
    new Waits(state, obstacles),
    candidates(),
    limit,
    ({ row }) => (queue ?? queueOf(row)) === queueOf(row) && (owner ?? row.owner) === row.owner,
  );
}

export function listTasks(
  state: State,
  job: JobRecord,
  { limit, after = '', ...query }: InputOf<'listTasks'>,
  obstacles?: Obstacles,
): Page {
  const indexes = taskIndexesOf(job.row);
  const from = splitId(after).task ?? -1;
  // Only these two states have tasks without a row.
  const needsAll = query.state === undefined || query.state === 'pending' || query.state === 'cancelled';
  function* all(): Generator<number> {
    for (let index = indexes.after(from); index !== undefined; index = indexes.after(index)) yield index;
  }
  function* candidates(): Generator<JobRecord> {
    for (const index of needsAll ? all() : state.index.tasks.of(job.row.id, from)) {
      const task = state.task(job, index);
      if (task) yield task;
    }
  }
  return pageOf(
    state,
    new Waits(state, obstacles),
    candidates(),
    limit,
    ({ progress }) => (query.state ?? progress.state) === progress.state,
  );
}
