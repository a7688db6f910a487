import type { Job } from '../protocol/jobs.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import type { Queue } from '../protocol/queues.js';
import type { Token } from '../protocol/tokens.js';
import type { Worker } from '../protocol/workers.js';
import type { QueueLoad, WorkerLoad } from './indexes.js';
import { attemptNumber, cpusOf, currentAttempt, nameOf, queueOf, type JobRecord } from './job.js';
import type { Attempt, TokenRow } from './rows.js';
import type { State } from './state.js';
import { isoTime } from './time.js';
import { whyPending } from './waiting.js';

const defaultPageSize = 100;
/** A page ends early at either bound, so that no list holds up heartbeats or outgrows a frame. */
const maxScannedJobs = 20_000;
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

export function summarizeJob(state: State, job: JobRecord): Job {
  const { row, progress } = job;
  const attempt = currentAttempt(progress);
  const why = progress.state === 'pending' ? whyPending(state, job) : progress.end;
  return {
    id: progress.id,
    name: nameOf(row),
    queue: queueOf(row),
    owner: row.owner,
    command: row.spec.command ?? null,
    state: progress.state,
    reason: why?.reason ?? null,
    message: why?.message ?? null,
    exitCode: progress.end?.exitCode ?? null,
    signal: progress.end?.signal ?? attempt?.end?.signal ?? null,
    attempt: attemptNumber(progress),
    worker: attempt?.worker ?? null,
    submittedAt: isoTime(row.at),
    startedAt: timeOrNull(attempt?.startedAt),
    finishedAt: timeOrNull(progress.end?.at),
    usage: attempt?.usage ?? { cpuMs: 0, maxRssBytes: 0 },
    cwd: row.spec.cwd ?? null,
    cpus: cpusOf(row),
    retries: row.spec.retries ?? 0,
    attempts: progress.attempts.map(describeAttempt),
  };
}

export function describeJob(state: State, job: JobRecord): Job {
  return { ...summarizeJob(state, job), script: job.row.spec.script, env: state.environmentOf(job.row) };
}

export function listJobs(state: State, query: InputOf<'listJobs'>): OutputOf<'listJobs'> {
  const { queue, owner, limit = defaultPageSize } = query;
  const ids = query.state ? state.index.jobsByState[query.state] : state.index.jobs;
  const isNewestFirst = query.order === 'newest';
  const following = (id: number): number | undefined => (isNewestFirst ? ids.before(id) : ids.after(id));
  const jobs: Job[] = [];
  let last = Number(query.after ?? (isNewestFirst ? Infinity : 0));
  for (let scanned = 0, characters = 0, id = following(last); id !== undefined; scanned++, id = following(last)) {
    if (jobs.length === limit || scanned === maxScannedJobs || characters > maxPageCharacters)
      return { jobs, next: String(last) };
    last = id;
    characters += state.jobs.lengthOf(id);
    const job = state.job(String(id));
    if (!job || (queue ?? queueOf(job.row)) !== queueOf(job.row) || (owner ?? job.row.owner) !== job.row.owner)
      continue;
    jobs.push(summarizeJob(state, job));
  }
  return { jobs, next: null };
}

export function describeQueue({ row, pending, running }: QueueLoad): Queue {
  return { ...row, pending, running };
}

export function describeWorker({ row, usedCpus, attempts }: WorkerLoad, isHeard: boolean): Worker {
  const { name, draining, capacity, joinedAt, isLost } = row;
  const state = isLost ? 'lost' : isHeard ? 'active' : 'silent';
  return { name, state, draining, ...capacity, usedCpus, running: attempts.size, joinedAt: isoTime(joinedAt) };
}

export function describeToken({ id, owner, role, at }: TokenRow): Token {
  return { id, owner, role, createdAt: isoTime(at) };
}
