import type { WorkerLoad } from './indexes.js';
import type { State } from './state.js';

// The scheduler plans by these, and apply checks its plan by them.

export function freeCpus({ row, usedCpus }: WorkerLoad): number {
  return row.isLost || row.draining ? 0 : row.capacity.cpus - usedCpus;
}

/** How many more attempts a queue may start. */
export function queueRoom(state: State, name: string): number {
  const queue = state.index.queues.get(name);
  return !queue || queue.row.paused ? 0 : (queue.row.maxRunning ?? Infinity) - queue.running;
}
