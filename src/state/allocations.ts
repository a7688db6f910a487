import type { StopState } from '../machines/stop.js';
import { type Allocation, type Attempt, changed, type ProgressRow } from './rows.js';

/** An attempt on one worker is stored as its own only allocation, so that its row stays that of level 1. */
export function allocationsOf(attempt: Attempt): readonly Allocation[] {
  if (attempt.allocations) return attempt.allocations;
  const { worker, incarnation, gpus, cpus, usage, startedAt, end } = attempt;
  return [{ worker, incarnation, gpus, cpus, usage, seen: end ? 'ended' : startedAt === null ? 'placed' : 'running' }];
}

/** The attempt with these in place of its own. CPU time is their sum, and peak memory that of the fullest worker. */
export function withAllocations(attempt: Attempt, allocations: readonly Allocation[]): Attempt {
  const usage = { cpuMs: 0, maxRssBytes: 0 };
  for (const {
    usage: { cpuMs, maxRssBytes },
  } of allocations) {
    usage.cpuMs += cpuMs;
    usage.maxRssBytes = Math.max(usage.maxRssBytes, maxRssBytes);
  }
  return changed(attempt, allocations.length > 1 ? { usage, allocations } : { usage });
}

export function workersOf({ worker, workers, allocations }: Attempt): string[] {
  return workers?.slice() ?? allocations?.map((allocation) => allocation.worker) ?? [worker];
}

/** A cancel is recorded as the job's end, as at level 1, and the other causes in the attempt. */
export function stopStateOf({ end }: ProgressRow, { stop }: Attempt): StopState {
  return end ? 'cancelling' : (stop?.state ?? 'wanted');
}
