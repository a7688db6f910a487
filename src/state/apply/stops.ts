import { tableOf } from '../../machines/implement.js';
import { type StopCause, stopChart, type StopState } from '../../machines/stop.js';
import { limits } from '../../protocol/limits.js';
import { stopStateOf, workersOf } from '../allocations.js';
import { type JobRecord, liveAttempt } from '../job.js';
import { type Attempt, changed, type Ending, type Stop } from '../rows.js';
import type { Change, ProgressChanges } from './change.js';
import { charge } from './usage.js';

const firstBackoffMs = 1000;
const longestBackoffMs = 60_000;

const stopStateAfter = tableOf<StopState, StopCause>(stopChart);

export function withAttempt({ progress }: JobRecord, last: Attempt): ProgressChanges {
  return { attempts: progress.attempts.with(-1, last) };
}

/** The attempt's stop after this cause. Undefined if the stop chart lets an earlier cause stand. */
export function stopAfter({ progress }: JobRecord, attempt: Attempt, cause: StopCause, end: Ending): Stop | undefined {
  const state = stopStateAfter(stopStateOf(progress, attempt), cause);
  return state && { state, end };
}

/** Has the workers end the attempt that is under way. False if there is none, or an earlier cause stands. */
export function stopAttempt(change: Change, job: JobRecord, cause: StopCause, end: Ending, hold?: boolean): boolean {
  const attempt = liveAttempt(job.progress);
  const stop = attempt && stopAfter(job, attempt, cause, end);
  if (stop) change.amend(job, withAttempt(job, { ...attempt, stop: { ...stop, hold } }), 'job.stopping');
  return stop !== undefined;
}

/** The attempt as it stays on record. */
export function endedAttempt(attempt: Attempt, end: Ending): Attempt {
  if (!(attempt.allocations ?? attempt.stop ?? attempt.signals)) return changed(attempt, { end });
  const workers = attempt.allocations && workersOf(attempt);
  return { ...attempt, end, workers, allocations: undefined, stop: undefined, signals: undefined };
}

/** No process of the attempt is left. A job that will run again goes straight back to pending. */
export function endAttempt(change: Change, job: JobRecord, attempt: Attempt, stop: Stop): void {
  const end = changed(stop.end, { lsn: change.lsn, at: change.at });
  const changes = withAttempt(job, endedAttempt(attempt, end));
  const again = termsOfRerun(job, stop, change.at);
  const hasMoved = again
    ? change.move(job, 'requeue', { ...changes, ...again })
    : change.move(job, end.reason === null ? 'succeed' : 'fail', changed(changes, { end }));
  // A cancelled job stays cancelled, and only now gives back its share.
  if (!hasMoved) change.amend(job, changes);
  const wasMovedUnstarted = stop.state === 'requeueing' && end.reason === 'launch-failed';
  if (!wasMovedUnstarted) charge(change, job.row, attempt);
}

/** What it costs the job to run again. Undefined if it does not. */
function termsOfRerun(
  { row: { spec }, progress }: JobRecord,
  { state, end, hold = false }: Stop,
  at: number,
): ProgressChanges | undefined {
  const { retriesUsed, requeues = 0 } = progress;
  if (state === 'requeueing') return { isHeld: hold };
  if (state === 'preempting') return spec.noRequeue ? undefined : {};
  if (end.reason === null) return undefined;
  const cause = end.reason === 'exit-code' ? end.exitCode : end.reason;
  if (requeues < limits.requeues && spec.requeueOn?.some((wanted) => wanted === cause))
    return { requeues: requeues + 1 };
  if (retriesUsed >= (spec.retries ?? 0)) return undefined;
  return {
    retriesUsed: retriesUsed + 1,
    notBefore: at + Math.min(firstBackoffMs * 2 ** retriesUsed, longestBackoffMs),
  };
}
