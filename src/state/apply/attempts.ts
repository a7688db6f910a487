import type { Usage } from '../../protocol/jobs.js';
import type { Assignment, EntryOf, Fact } from '../entries.js';
import { attemptNumber, cpusOf, liveAttempt, queueOf, type JobRecord } from '../job.js';
import { freeCpus, queueRoom } from '../room.js';
import type { Attempt, Ending } from '../rows.js';
import type { Change } from './change.js';

type FactOf<Type extends Fact['type']> = Omit<Extract<EntryOf<Type>, { type: Type }>, 'at'>;

const noUsage: Usage = { cpuMs: 0, maxRssBytes: 0 };

/** The scheduler decided on an older state, so everything is checked again. */
export function assign(change: Change, { id, attempt, worker, incarnation }: Assignment): void {
  const { state, at } = change;
  const job = state.job(id);
  const load = state.index.workers.get(worker);
  if (!job || job.progress.isHeld || attemptNumber(job.progress) !== attempt) return;
  if (load?.row.incarnation !== incarnation || freeCpus(load) < cpusOf(job.row)) return;
  if (queueRoom(state, queueOf(job.row)) < 1) return;
  const made = { number: attempt, worker, incarnation, assignedAt: at, startedAt: null, usage: noUsage, end: null };
  change.move(job, 'assign', { attempts: [...job.progress.attempts, made] });
}

export function startAttempt(change: Change, fact: Assignment): void {
  about(change, fact, (job, attempt) => {
    if (attempt.startedAt !== null) return;
    const attempts = replacing(job, { ...attempt, startedAt: change.at });
    if (!change.move(job, 'start', { attempts })) change.state.progress.put({ ...job.progress, attempts });
  });
}

export function recordUsage(change: Change, fact: FactOf<'jobUsage'>): void {
  about(change, fact, (job, attempt) => {
    change.state.progress.put({ ...job.progress, attempts: replacing(job, withUsage(attempt, fact.usage)) });
  });
}

export function finishAttempt(change: Change, fact: FactOf<'jobFinish'>): void {
  const { exitCode, signal, usage } = fact;
  const reason = exitCode === 0 ? null : signal === null ? 'exit-code' : 'signal';
  about(change, fact, (job, attempt) =>
    end(change, job, withUsage(attempt, usage), { reason, message: null, exitCode, signal }),
  );
}

/** A kill that overtakes its launch finds nothing on the worker, which is no fault of the worker's. */
export function reportFailure(change: Change, fact: FactOf<'jobFail'>): void {
  about(change, fact, (job, attempt) => {
    const isForestalled = job.progress.state === 'cancelled' && attempt.startedAt === null;
    const { reason, message } = isForestalled ? { reason: 'cancelled', message: null } : fact;
    end(change, job, attempt, { reason, message, exitCode: null, signal: null });
  });
}

export function failAttempt(change: Change, fact: Omit<FactOf<'jobFail'>, 'type'>): void {
  const { reason, message } = fact;
  about(change, fact, (job, attempt) => end(change, job, attempt, { reason, message, exitCode: null, signal: null }));
}

/** A fact counts only for the attempt that is under way, and only from the worker that holds it. */
function about(change: Change, fact: Assignment, act: (job: JobRecord, attempt: Attempt) => void): void {
  const job = change.state.job(fact.id);
  const attempt = job && liveAttempt(job.progress);
  if (!job || !attempt || attempt.number !== fact.attempt) return;
  if (attempt.worker === fact.worker && attempt.incarnation === fact.incarnation) act(job, attempt);
}

/** A job that will be tried again goes straight back to pending, and never shows as failed in between. */
function end(change: Change, job: JobRecord, attempt: Attempt, ending: Ending): void {
  const { row, progress } = job;
  const end = { ...ending, at: change.at };
  const attempts = replacing(job, { ...attempt, end });
  const isRetried = ending.reason !== null && progress.retriesUsed < (row.spec.retries ?? 0);
  const hasMoved = isRetried
    ? change.move(job, 'requeue', { attempts, retriesUsed: progress.retriesUsed + 1 })
    : change.move(job, ending.reason === null ? 'succeed' : 'fail', { attempts, end });
  // A cancelled job stays cancelled, and only now gives back its share of the worker.
  if (!hasMoved) change.state.progress.put({ ...progress, attempts });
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
