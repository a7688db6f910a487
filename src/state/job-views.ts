import type { Job } from '../protocol/jobs.js';
import { isoTime, timeOrNull } from '../protocol/time.js';
import { workersOf } from './allocations.js';
import { sizeOf } from './demand.js';
import {
  attemptNumber,
  currentAttempt,
  isLive,
  type JobRecord,
  lineOf,
  nameOf,
  numberOf,
  settingsOf,
  taskCounts,
  taskIndexesOf,
  updatesOf,
} from './job.js';
import type { Attempt, ProgressRow } from './rows.js';
import type { State } from './state.js';
import { type Obstacles, Waits } from './waiting.js';

function describeAttempt(attempt: Attempt): Job['attempts'][number] {
  const { number, worker, assignedAt, startedAt, usage, end, steps = 0 } = attempt;
  return {
    attempt: number,
    worker,
    workers: workersOf(attempt),
    steps,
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

/** An array that has begun stays `running`, though between its tasks it can wait like any job. */
function waitsToStart({ state, array, end }: ProgressRow): boolean {
  return state === 'pending' || (array?.live === 0 && !end && taskCounts(array).pending > 0);
}

export function summarizeJob(job: JobRecord, waits: Waits): Job {
  const { row, progress, parent } = job;
  const { spec } = row;
  const { array, end } = progress;
  const attempt = currentAttempt(progress);
  const isWaiting = waitsToStart(progress);
  const why = isWaiting || (progress.isHeld && !end) ? waits.why(job) : end;
  const updates = updatesOf(job);
  const size = sizeOf(row, parent && attempt ? attempt.resize : updates);
  const { beginAt = spec.beginAt ?? null, labels = spec.labels ?? {} } = updates ?? {};
  const { priority, timeLimitMs, maxRunning } = settingsOf(job);
  const { afterOk = [], afterFail = [], afterAny = [], afterStart = [] } = parent ? {} : spec;
  return {
    id: progress.id,
    number: numberOf(job),
    name: nameOf(job),
    queue: size.queue,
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
    workers: attempt ? workersOf(attempt) : [],
    stopping: isLive(progress) ? (end?.reason ?? (attempt?.stop ? (attempt.stop.end.reason ?? 'done') : null)) : null,
    cancelledBy: end?.by ?? null,
    expectedStartAt: timeOrNull(
      isWaiting && why?.reason !== 'held' ? waits.obstacles.expectedStart(progress.id) : null,
    ),
    submittedAt: isoTime(row.at),
    startedAt: timeOrNull((array ?? attempt)?.startedAt),
    finishedAt: timeOrNull(end?.at),
    usage: (array ?? attempt)?.usage ?? { cpuMs: 0, maxRssBytes: 0 },
    cwd: spec.cwd ?? null,
    cpus: size.cpus,
    memoryBytes: size.memoryBytes,
    gpus: size.gpus,
    gpuType: size.gpus > 0 ? size.gpuType : null,
    resources: spec.resources ?? {},
    priority,
    timeLimitMs,
    retries: spec.retries ?? 0,
    output: spec.output ?? null,
    error: spec.error ?? null,
    afterOk,
    afterFail,
    afterAny,
    afterStart,
    singleton: spec.singleton ?? false,
    nodes: spec.nodes ?? 1,
    ranksPerNode: spec.ranksPerNode ?? 1,
    attached: spec.attached ?? false,
    exclusive: spec.exclusive ?? false,
    require: spec.require ?? [],
    on: spec.on ?? [],
    notOn: spec.notOn ?? [],
    beginAt: beginAt && isoTime(Date.parse(beginAt)),
    graceMs: spec.graceMs ?? null,
    warning: spec.warning ?? null,
    requeueOn: spec.requeueOn ?? [],
    noRequeue: spec.noRequeue ?? false,
    truncate: spec.truncate ?? false,
    mail: spec.mail ?? null,
    labels,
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
    ...state.environmentOf(job.row),
  };
}
