import { amountsOf, describeAmounts, fits } from './amounts.js';
import { queueOf, startable, termsOf, type JobRecord } from './job.js';
import { freeRoom, queueRoom, takesJobs } from './room.js';
import type { State } from './state.js';
import { isoTime } from './time.js';

export interface Wait {
  readonly reason: string;
  readonly message: string;
}

const wait = (reason: string, message: string): Wait => ({ reason, message });

/** Worked out when asked, so it is true of this moment and costs the scheduler nothing. */
export function whyPending(state: State, job: JobRecord): Wait {
  return ownWait(state, job) ?? queueWait(state, queueOf(job.row)) ?? roomWait(state, job);
}

function ownWait(state: State, job: JobRecord): Wait | undefined {
  const { row, progress } = job;
  const whole = { row, progress: job.parent ?? progress };
  if (whole.progress.isHeld) return wait('held', `\`xce release ${row.id}\` lets it start`);
  if (whole.progress.isBlocked) {
    const [first] = state.index.prerequisites.of(row.id);
    const others = state.index.prerequisites.sizeOf(row.id) - 1;
    return wait('dependency', `it waits for job ${first}${others > 0 ? ` and ${others} more` : ''}`);
  }
  if (progress.notBefore !== undefined)
    return wait('backoff', `it will be tried again at ${isoTime(progress.notBefore)}`);
  const { maxRunning } = termsOf(whole);
  if (maxRunning !== null && startable(whole) < 1)
    return wait('throttled', `its array may run ${maxRunning} at a time`);
  return undefined;
}

function queueWait(state: State, queue: string): Wait | undefined {
  if (state.index.queues.get(queue)?.row.paused) return wait('queue-paused', `the queue ${queue} is paused`);
  return queueRoom(state, queue) < 1 ? wait('throttled', `the queue ${queue} runs as many jobs as it may`) : undefined;
}

function roomWait(state: State, { row }: JobRecord): Wait {
  const need = amountsOf(row.spec);
  const workers = [...state.index.workers.values()].filter((worker) => worker.row.lostAt === null);
  if (workers.length === 0) return wait('resources', 'the cluster has no worker');
  if (!state.index.isSatisfiable(need)) return wait('unsatisfiable', `no worker has ${describeAmounts(need)}`);
  const suitable = workers.filter((worker) => takesJobs(worker) && fits(need, worker.capacity));
  if (suitable.length === 0) return wait('resources', 'every worker that is large enough is draining');
  if (!suitable.some((worker) => fits(need, freeRoom(worker))))
    return wait('resources', `no worker has ${describeAmounts(need)} free`);
  return wait('priority', 'there is room: it starts next, unless jobs ahead of it take that, or the worker is silent');
}
