import { addTo, type Amounts } from './amounts.js';
import type { WorkerLoad } from './indexes/indexes.js';
import type { State } from './state.js';

// Rules about room, shared by the scheduler, which plans with them, and apply, which checks each assignment again.

export function takesJobs({ row }: WorkerLoad): boolean {
  return row.lostAt === null && !row.draining;
}

export function hasRoomFor(need: Amounts, { capacity, used }: WorkerLoad): boolean {
  for (const [kind, amount] of need) if (amount > (capacity.get(kind) ?? 0) - (used.get(kind) ?? 0)) return false;
  return true;
}

export function freeRoom({ capacity, used }: WorkerLoad): Amounts {
  return addTo(new Map(capacity), used, -1);
}

/** How many more attempts a queue may start. */
export function queueRoom(state: State, name: string): number {
  const queue = state.index.queues.get(name);
  return !queue || queue.row.paused ? 0 : (queue.row.maxRunning ?? Infinity) - queue.running;
}
