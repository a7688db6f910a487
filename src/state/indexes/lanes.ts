import type { Sliced } from '../../protocol/sliced.js';
import { amountsOf, type Amounts } from '../amounts.js';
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

/** Lanes of one owner that need the same kinds of thing, so that only the age of their first jobs orders them. */
export class Rank {
  private readonly firstIds = new IdSet();
  private readonly byFirstId = new Map<number, Lane>();

  get isEmpty(): boolean {
    return this.firstIds.size === 0;
  }

  /** The lane whose first job is the oldest after `id`. */
  after(id: number): Lane | undefined {
    return this.byFirstId.get(this.firstIds.after(id) ?? 0);
  }

  count(lane: Lane, firstId: number, sign: Sign): void {
    this.firstIds.count(firstId, sign);
    if (sign > 0) this.byFirstId.set(firstId, lane);
    else this.byFirstId.delete(firstId);
  }
}

/** One queue's ranks, by priority. */
export class Levels {
  private readonly priorities = new IdSet();
  private readonly ranks = new Map<number, Map<string, Rank>>();

  get isEmpty(): boolean {
    return this.priorities.size === 0;
  }

  /** The ranks of the highest priority below this one. */
  below(priority: number): Iterable<Rank> {
    return this.ranks.get(this.priorities.before(priority) ?? NaN)?.values() ?? [];
  }

  count(lane: Lane, firstId: number, sign: Sign): void {
    const key = [lane.owner, ...lane.need.keys()].join();
    const level = this.ranks.get(lane.priority) ?? new Map<string, Rank>();
    const rank = level.get(key) ?? new Rank();
    rank.count(lane, firstId, sign);
    keepUnless(rank.isEmpty, level, key, rank);
    keepUnless(level.size === 0, this.ranks, lane.priority, level);
    this.priorities.count(lane.priority, level.size === 0 ? -1 : 1);
  }
}

function keepUnless<Key, Value>(isEmpty: boolean, map: Map<Key, Value>, key: Key, value: Value): void {
  if (isEmpty) map.delete(key);
  else map.set(key, value);
}

function keyOf(job: JobRecord): string {
  const { priority, timeLimitMs } = termsOf(job);
  const { cpus, memoryBytes, gpus, resources } = job.row.spec;
  return `${queueOf(job.row)} ${job.row.owner} ${priority} ${timeLimitMs} ${cpus} ${memoryBytes} ${gpus} ${resources && JSON.stringify(resources)}`;
}

/** What a lane takes on the heap if it has a rank and a priority to itself. */
const laneBytes = 2400;

export class Lanes {
  /** Set when a parked lane may have come to fit. */
  hasNewWorker = false;
  readonly queues = new Map<string, Levels>();
  private readonly lanes = new Map<string, Lane>();
  private readonly expected = new Map<string, number>();
  /** Those that no worker is large enough for. They are in no rank, and cost nothing until another worker joins. */
  private readonly parked = new Set<Lane>();

  constructor(private readonly isSatisfiable: (need: Amounts) => boolean) {}

  get bytes(): number {
    return (this.lanes.size + this.expected.size) * laneBytes;
  }

  /** For a job that is held or blocked. Its lane is paid for now, since one entry can let a million such jobs go. */
  expect(job: JobRecord, sign: Sign): void {
    const key = keyOf(job);
    const jobs = (this.expected.get(key) ?? 0) + sign;
    keepUnless(jobs === 0, this.expected, key, jobs);
  }

  count(job: JobRecord, sign: Sign): void {
    const { id, owner, spec } = job.row;
    const key = keyOf(job);
    let lane = this.lanes.get(key);
    if (!lane) {
      const { priority, timeLimitMs } = termsOf(job);
      lane = { queue: queueOf(job.row), owner, priority, timeLimitMs, need: amountsOf(spec), ids: new IdSet() };
      this.lanes.set(key, lane);
      if (!this.isSatisfiable(lane.need)) this.parked.add(lane);
    }
    const changesFirst = id <= (lane.ids.after(0) ?? id) && !this.parked.has(lane);
    if (changesFirst) this.countInRank(lane, -1);
    lane.ids.count(id, sign);
    if (changesFirst) this.countInRank(lane, 1);
    if (lane.ids.size === 0 && this.lanes.delete(key)) this.parked.delete(lane);
  }

  /** Left to the scheduler, which can pause after each lane. */
  *unpark(): Sliced<void> {
    if (!this.hasNewWorker) return;
    this.hasNewWorker = false;
    for (const lane of this.parked) {
      if (this.isSatisfiable(lane.need) && this.parked.delete(lane)) this.countInRank(lane, 1);
      yield;
    }
  }

  private countInRank(lane: Lane, sign: Sign): void {
    const firstId = lane.ids.after(0);
    if (firstId === undefined) return;
    const levels = this.queues.get(lane.queue) ?? new Levels();
    levels.count(lane, firstId, sign);
    keepUnless(levels.isEmpty, this.queues, lane.queue, levels);
  }
}
