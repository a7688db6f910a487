import { cpusOf, queueOf, type JobRecord } from './job.js';
import { queueRoom } from './room.js';
import type { State } from './state.js';

export interface Wait {
  readonly reason: string;
  readonly message: string;
}

/** Worked out when asked, so it is true of this moment and costs the scheduler nothing. */
export function whyPending(state: State, { row, progress }: JobRecord): Wait {
  const queue = queueOf(row);
  if (progress.isHeld) return { reason: 'held', message: `\`xce release ${row.id}\` lets it start` };
  if (state.index.queues.get(queue)?.row.paused)
    return { reason: 'queue-paused', message: `the queue ${queue} is paused` };
  if (queueRoom(state, queue) < 1)
    return { reason: 'throttled', message: `the queue ${queue} runs as many jobs as it may` };
  const workers = [...state.index.workers.values()].filter((worker) => !worker.row.isLost);
  if (workers.length === 0) return { reason: 'resources', message: 'the cluster has no worker' };
  if (workers.every((worker) => worker.row.capacity.cpus < cpusOf(row))) {
    return { reason: 'unsatisfiable', message: `no worker has ${cpusOf(row)} CPUs` };
  }
  return { reason: 'resources', message: 'it waits for room on a worker' };
}
