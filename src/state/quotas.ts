import { type Amounts, resourceKind } from './amounts.js';
import type { Demand } from './demand.js';
import type { Indexes } from './indexes/indexes.js';
import type { WorkerLoad } from './indexes/loads.js';
import { needOn } from './room.js';
import type { PoolRow } from './rows.js';

export interface Wait {
  readonly reason: string;
  readonly message: string;
}

export const ownerLimits = [
  ['maxCpusPerOwner', 'cpus', 'CPUs'],
  ['maxGpusPerOwner', 'gpus', 'GPUs'],
] as const;

/** The limits that are not a worker's: a queue's throttle, its limits for each owner, and pools. */
export class Quotas {
  /** What has been `taken` and is not in the state yet. */
  private readonly taken: Amounts = new Map();

  constructor(private readonly index: Indexes) {}

  queueWait(name: string): Wait | undefined {
    const queue = this.index.queues.get(name);
    if (!queue || queue.row.paused) return { reason: 'queue-paused', message: `the queue ${name} is paused` };
    const isFull = queue.running + this.takenOf(`queue ${name}`) >= (queue.row.maxRunning ?? Infinity);
    return isFull ? { reason: 'throttled', message: `the queue ${name} runs as many jobs as it may` } : undefined;
  }

  /** An exclusive job counts for more once its `workers` are known. */
  ownerWait(demand: Demand, workers?: readonly WorkerLoad[]): Wait | undefined {
    const { queue: name, owner } = demand;
    const queue = this.index.queues.get(name);
    for (const [limit, kind, things] of ownerLimits) {
      const most = queue?.row[limit] ?? Infinity;
      if (most === Infinity) continue;
      const held = (queue?.holders.get(owner)?.get(kind) ?? 0) + this.takenOf(`${kind} ${name} ${owner}`);
      const wanted = totalOf(demand, kind, workers);
      if (held + wanted <= most) continue;
      const cause =
        demand.exclusive && wanted > most ? `as an exclusive job this takes ${wanted}` : `${owner} holds ${held}`;
      return { reason: 'limit', message: `the queue ${name} allows each owner ${most} ${things}, and ${cause}` };
    }
    return undefined;
  }

  /** The first pool that has too little left for it. A job draws on a pool once, on however many workers. */
  shortPool({ need }: Demand): PoolRow | undefined {
    for (const pool of this.index.pools.values()) {
      const kind = resourceKind(pool.name);
      const wanted = need.get(kind) ?? 0;
      if (wanted > 0 && wanted + (this.index.drawn.get(kind) ?? 0) + this.takenOf(kind) > pool.count) return pool;
    }
    return undefined;
  }

  allows(demand: Demand, workers?: readonly WorkerLoad[]): boolean {
    return !this.queueWait(demand.queue) && !this.ownerWait(demand, workers) && !this.shortPool(demand);
  }

  take(demand: Demand, workers?: readonly WorkerLoad[]): void {
    const { queue, owner, need } = demand;
    this.add(`queue ${queue}`, 1);
    for (const [, kind] of ownerLimits) this.add(`${kind} ${queue} ${owner}`, totalOf(demand, kind, workers));
    for (const pool of this.index.pools.keys()) this.add(resourceKind(pool), need.get(resourceKind(pool)) ?? 0);
  }

  /** Keeps what is left of a pool from later jobs, so that small ones cannot starve a large one. */
  setAside({ name, count }: PoolRow, { need }: Demand): void {
    const wanted = need.get(resourceKind(name)) ?? 0;
    if (wanted <= count) this.add(resourceKind(name), wanted);
  }

  private takenOf(key: string): number {
    return this.taken.get(key) ?? 0;
  }

  private add(key: string, amount: number): void {
    this.taken.set(key, this.takenOf(key) + amount);
  }
}

function totalOf(demand: Demand, kind: string, workers: readonly WorkerLoad[] | undefined): number {
  return (
    workers?.reduce((sum, load) => sum + (needOn(load, demand).get(kind) ?? 0), 0) ??
    demand.nodes * (demand.need.get(kind) ?? 0)
  );
}
