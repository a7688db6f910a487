import { transition } from 'xstate';
import { jobChart, type JobMove } from '../machines/job.js';
import { jobStates, type JobState } from '../protocol/job-states.js';
import { defaultQueue } from '../protocol/queues.js';
import type { Attempt, JobRow, ProgressRow } from './rows.js';

/** A job's two rows, read together. */
export interface JobRecord {
  readonly row: JobRow;
  readonly progress: ProgressRow;
}

const moves = new Map(jobStates.map((state) => [state, movesFrom(state)]));

function movesFrom(value: JobState): Map<JobMove, JobState> {
  const from = jobChart.resolveState({ value });
  const allowed = (jobChart.events as JobMove[]).filter((type) => from.can({ type }));
  return new Map(allowed.map((type) => [type, transition(jobChart, from, { type })[0].value as JobState]));
}

/** Where the job chart leads, if it allows the move. */
export function stateAfter(state: JobState, move: JobMove): JobState | undefined {
  return moves.get(state)?.get(move);
}

export function initialProgress({ id, spec }: JobRow): ProgressRow {
  return { id: String(id), state: 'pending', isHeld: spec.hold ?? false, retriesUsed: 0, attempts: [], end: null };
}

export function queueOf({ spec }: JobRow): string {
  return spec.queue ?? defaultQueue;
}

export function cpusOf({ spec }: JobRow): number {
  return spec.cpus ?? 1;
}

export function nameOf({ spec }: JobRow): string {
  return spec.name ?? spec.command?.[0]?.split('/').at(-1)?.slice(0, 256) ?? 'script';
}

export function liveAttempt({ attempts }: ProgressRow): Attempt | undefined {
  const last = attempts.at(-1);
  return last?.end === null ? last : undefined;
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
