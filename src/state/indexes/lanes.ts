import { amountsOf, fits, type Amounts } from '../amounts.js';
import { queueOf, termsOf, type JobRecord } from '../job.js';
import { IdSet, type Sign } from './id-set.js';

/** Jobs that are ready and alike: if the first cannot start, none can. So a pass looks at lanes, not at jobs. */
export interface Lane {
  readonly queue: string;
  readonly owner: string;
  readonly priority: number;
  readonly timeLimitMs: number | null;
  readonly need: Amounts;
  readonly ids: IdSet;
}

export class Lanes {
  readonly open = new Map<string, Lane>();
  /** Those that no worker is large enough for. They cost nothing until another worker joins. */
  private readonly parked = new Map<string, Lane>();

  constructor(private readonly isSatisfiable: (need: Amounts) => boolean) {}

  count(job: JobRecord, sign: Sign): void {
    const { id, owner, spec } = job.row;
    const { priority, timeLimitMs } = termsOf(job);
    const queue = queueOf(job.row);
    const { cpus, memoryBytes, gpus, resources } = spec;
    const key = `${queue} ${owner} ${priority} ${timeLimitMs} ${cpus} ${memoryBytes} ${gpus} ${resources && JSON.stringify(resources)}`;
    let lane = this.open.get(key) ?? this.parked.get(key);
    if (!lane) {
      lane = { queue, owner, priority, timeLimitMs, need: amountsOf(spec), ids: new IdSet() };
      (this.isSatisfiable(lane.need) ? this.open : this.parked).set(key, lane);
    }
    lane.ids.count(id, sign);
    if (lane.ids.size === 0 && !this.open.delete(key)) this.parked.delete(key);
  }

  unpark(capacity: Amounts): void {
    for (const [key, lane] of this.parked)
      if (fits(lane.need, capacity) && this.parked.delete(key)) this.open.set(key, lane);
  }
}
