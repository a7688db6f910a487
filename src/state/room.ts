import { limits } from '../protocol/limits.js';
import { addTo, type Amounts, fits, namesOfGpu, raiseTo } from './amounts.js';
import type { Demand } from './demand.js';
import type { HeldAttempt, Queues, WorkerLoad } from './indexes/loads.js';
import type { QueueRow, Share, WorkerRow } from './rows.js';

// Rules about room on a worker, shared by the scheduler, which plans with them, and apply, which checks each plan again.

const nameSets = new WeakMap<readonly string[], ReadonlySet<string>>();

export function takesJobs({ row }: WorkerLoad): boolean {
  return row.lostAt === null && !row.draining;
}

function isAmong(names: readonly string[], name: string): boolean {
  const set = nameSets.get(names) ?? new Set(names);
  nameSets.set(names, set);
  return set.has(name);
}

function hasLabels({ labels }: WorkerRow, required: readonly string[] | undefined): boolean {
  return required?.every((choices) => choices.split('|').some((label) => labels?.includes(label))) ?? true;
}

/** The worker has the labels that the queue requires, and is not kept for another queue. */
export function serves({ dedicatedQueues }: Queues, worker: WorkerRow, queue: QueueRow | undefined): boolean {
  if (!hasLabels(worker, queue?.require)) return false;
  return queue?.dedicated === true || !dedicatedQueues.some(({ require }) => hasLabels(worker, require));
}

/** Whether the job may run on this worker, whatever its size. */
export function admits(index: Queues, { row }: WorkerLoad, { queue, require, on, notOn }: Demand): boolean {
  if ((on && !isAmong(on, row.name)) || (notOn && isAmong(notOn, row.name))) return false;
  return hasLabels(row, require) && serves(index, row, index.queues.get(queue)?.row);
}

/** Whether the job could run on this worker if that were empty. */
export function couldHost(index: Queues, load: WorkerLoad, demand: Demand): boolean {
  return fits(demand.need, load.capacity) && admits(index, load, demand);
}

/** What must be free for the job, before its GPUs are chosen. An exclusive job's own size is the least that it takes. */
export function needOn({ row }: WorkerLoad, { need, exclusive }: Demand): Amounts {
  if (!exclusive) return need;
  const { cpus, gpus = 0 } = row.capacity;
  return raiseTo(new Map(need), new Map(Object.entries({ cpus, gpus })));
}

/** The job's share of a worker that has room for it: the first GPUs that are of its type, free and not `alsoTaken`. */
export function shareOn({ row, attempts }: WorkerLoad, demand: Demand, alsoTaken: readonly number[] = []): Share {
  const { name: worker, incarnation, capacity, gpuTypes } = row;
  const { exclusive, gpuType, need } = demand;
  const count = (exclusive ? capacity.gpus : need.get('gpus')) ?? 0;
  const gpus: number[] = [];
  if (count > 0) {
    const taken = new Set([...attempts.values()].flatMap(({ allocation }) => allocation.gpus).concat(alsoTaken));
    const isOfType = (gpu: number): boolean =>
      exclusive || !gpuType || namesOfGpu(gpuTypes?.[gpu]).includes(gpuType.toLowerCase());
    for (let gpu = 0; gpus.length < count && gpu < limits.gpus; gpu++)
      if (!taken.has(gpu) && isOfType(gpu)) gpus.push(gpu);
  }
  return exclusive ? { worker, incarnation, gpus, cpus: capacity.cpus } : { worker, incarnation, gpus };
}

/** How much of a kind is neither held nor, unless the asker has a claim here itself, claimed. */
export function freeOf(load: WorkerLoad, kind: string, isClaimant = false): number {
  let free = (load.capacity.get(kind) ?? 0) - (load.used.get(kind) ?? 0);
  if (!isClaimant && load.claims.size > 0)
    for (const demand of load.claims.values()) free -= needOn(load, demand).get(kind) ?? 0;
  return free;
}

export function hasRoomFor(demand: Demand, load: WorkerLoad, id?: string): boolean {
  const isClaimant = id !== undefined && load.claims.has(id);
  for (const [kind, amount] of needOn(load, demand)) if (amount > freeOf(load, kind, isClaimant)) return false;
  return true;
}

/** What the job `id` would have on a worker once the attempts that `leave` are gone, and other claims are met. */
export function roomOnceGone(load: WorkerLoad, id: string, leaves?: (held: HeldAttempt) => boolean): Amounts {
  const room = addTo(new Map(load.capacity), load.used, -1);
  if (leaves) for (const held of load.attempts.values()) if (leaves(held)) addTo(room, held.need, 1);
  for (const [claimant, demand] of load.claims) if (claimant !== id) addTo(room, needOn(load, demand), -1);
  return room;
}

export function mayPreempt({ queues }: Queues, { queue }: Demand, victim: Demand): boolean {
  return queues.get(queue)?.row.preempts?.includes(victim.queue) ?? false;
}
