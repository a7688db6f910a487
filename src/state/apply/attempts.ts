import type { Usage } from '../../protocol/jobs.js';
import { needOf } from '../amounts.js';
import type { Assignment, Fact } from '../entries.js';
import type { WorkerLoad } from '../indexes/indexes.js';
import { attemptNumber, liveAttempt, queueOf, startable, settingsOf, type JobRecord } from '../job.js';
import { hasRoomFor, queueRoom, takesJobs } from '../room.js';
import type { Attempt, Ending } from '../rows.js';
import type { Change } from './change.js';
import { charge } from './usage.js';

type FactOf<Type extends Fact['type']> = Extract<Fact, { type: Type }>;

const firstBackoffMs = 1000;
const longestBackoffMs = 60_000;
/** Manual retries have no limit, so the oldest attempts drop out of the record. */
const maxRecordedAttempts = 128;

/** The scheduler decided on an older state, so everything is checked again. */
export function assign(change: Change, { id, attempt: number, worker, incarnation }: Assignment): void {
  const { state, at } = change;
  const job = state.job(id);
  const load = state.index.workers.get(worker);
  if (!job || job.progress.array || attemptNumber(job.progress) !== number) return;
  const { row, progress, parent } = job;
  if (startable(job) < 1 || (parent && startable({ row, progress: parent }) < 1) || queueRoom(state, queueOf(row)) < 1)
    return;
  if (load?.row.incarnation !== incarnation || !takesJobs(load) || !hasRoomFor(needOf(row), load)) return;
  const attempt: Attempt = {
    number,
    worker,
    incarnation,
    gpus: freeGpus(load, row.spec.gpus ?? 0),
    timeLimitMs: settingsOf(job).timeLimitMs,
    assignedAt: at,
    ...(state.steppedMs !== 0 && { steppedMs: state.steppedMs }),
    startedAt: null,
    usage: { cpuMs: 0, maxRssBytes: 0 },
    end: null,
  };
  change.move(job, 'assign', { attempts: [...progress.attempts, attempt].slice(-maxRecordedAttempts) });
}

export function startAttempt(change: Change, fact: Assignment): void {
  about(change, fact, (job, attempt) => {
    if (attempt.startedAt !== null) return;
    const attempts = replacing(job, { ...attempt, startedAt: change.at });
    if (!change.move(job, 'start', { attempts })) change.amend(job, { attempts });
  });
}

export function recordUsage(change: Change, fact: FactOf<'jobUsage'>): void {
  about(change, fact, (job, attempt) =>
    change.amend(job, { attempts: replacing(job, withUsage(attempt, fact.usage)) }),
  );
}

/** Brings an attempt that is under way into line with an update of its job. */
export function renewTimeLimit(change: Change, job: JobRecord): void {
  const attempt = liveAttempt(job.progress);
  if (attempt)
    change.amend(
      job,
      { attempts: replacing(job, { ...attempt, timeLimitMs: settingsOf(job).timeLimitMs }) },
      job.parent && 'job.updated',
    );
}

export function finishAttempt(change: Change, fact: FactOf<'jobFinish'>): void {
  const { exitCode, signal, usage, exceeded, message } = fact;
  const reason = exceeded ?? (exitCode === 0 ? null : signal === null ? 'exit-code' : 'signal');
  about(change, fact, (job, attempt) =>
    endAttempt(change, job, withUsage(attempt, usage), { ...change.ending(reason, message), exitCode, signal }),
  );
}

/** A kill that overtakes its launch finds nothing on the worker, which is no fault of the worker's. */
export function reportFailure(change: Change, fact: FactOf<'jobFail'>): void {
  about(change, fact, (job, attempt) => {
    const isUnstarted = attempt.startedAt === null;
    const end = change.ending(fact.reason, fact.message);
    if (isUnstarted && job.progress.state === 'cancelled') endAttempt(change, job, attempt, change.ending('cancelled'));
    else if (isUnstarted && fact.moves) change.move(job, 'requeue', { attempts: replacing(job, { ...attempt, end }) });
    else endAttempt(change, job, attempt, end);
  });
}

/** Every attempt that a worker holds, in an order that does not depend on how its index was built. */
export function forEachHeld(change: Change, worker: string, act: (job: JobRecord, attempt: Attempt) => void): void {
  for (const id of [...(change.state.index.workers.get(worker)?.attempts.keys() ?? [])].sort()) {
    const job = change.state.job(id);
    const attempt = job && liveAttempt(job.progress);
    if (job && attempt) act(job, attempt);
  }
}

/** A job that will be tried again goes straight back to pending, and never shows as failed in between. */
export function endAttempt(change: Change, job: JobRecord, attempt: Attempt, end: Ending): void {
  const { row, progress } = job;
  const { retriesUsed } = progress;
  const attempts = replacing(job, { ...attempt, end });
  const notBefore = change.at + Math.min(firstBackoffMs * 2 ** retriesUsed, longestBackoffMs);
  const hasMoved =
    end.reason !== null && retriesUsed < (row.spec.retries ?? 0)
      ? change.move(job, 'requeue', { attempts, retriesUsed: retriesUsed + 1, notBefore })
      : change.move(job, end.reason === null ? 'succeed' : 'fail', { attempts, end });
  // A cancelled job stays cancelled, and only now gives back its share of the worker.
  if (!hasMoved) change.amend(job, { attempts });
  charge(change, row, attempt);
}

/** A fact counts only for the attempt that is under way, and only from the worker that holds it. */
function about(change: Change, fact: Assignment, act: (job: JobRecord, attempt: Attempt) => void): void {
  const job = change.state.job(fact.id);
  const attempt = job && liveAttempt(job.progress);
  if (!job || !attempt || attempt.number !== fact.attempt) return;
  if (attempt.worker === fact.worker && attempt.incarnation === fact.incarnation) act(job, attempt);
}

function freeGpus({ attempts }: WorkerLoad, count: number): number[] {
  const taken = new Set(count > 0 ? [...attempts.values()].flatMap(({ attempt }) => attempt.gpus) : []);
  const chosen = [];
  for (let gpu = 0; chosen.length < count; gpu++) if (!taken.has(gpu)) chosen.push(gpu);
  return chosen;
}

function replacing({ progress }: JobRecord, last: Attempt): Attempt[] {
  return progress.attempts.with(-1, last);
}

function withUsage(attempt: Attempt, { cpuMs, maxRssBytes }: Usage): Attempt {
  const { usage } = attempt;
  return {
    ...attempt,
    usage: { cpuMs: Math.max(usage.cpuMs, cpuMs), maxRssBytes: Math.max(usage.maxRssBytes, maxRssBytes) },
  };
}
