import type { Lane, Rank } from '../state/indexes/lanes.js';
import type { State } from '../state/state.js';
import { unitsOf, type Unit } from './units.js';

/** What a start is charged at once, for each CPU, so that owners who are level take turns within a pass. */
const startChargeMs = 1000;
/** So that one owner's many kinds of job cannot use up a pass. */
const maxLanesPerRank = 1024;

/** A lane, and how far this pass has come in it. */
interface Place {
  readonly lane: Lane;
  readonly queuePriority: number;
  readonly job: number;
  /** Set until the next lane of its rank has been let into the line. */
  readonly rank?: Rank;
  readonly units?: Generator<Unit, undefined>;
  readonly unit?: Unit;
}

/** The place whose turn it is, with the attempt that it would start. */
export type Head = Place & Required<Pick<Place, 'units' | 'unit'>>;

/**
 * Who is next during one pass: by the priority of the queue, then that of the job, then the owner who has had least
 * lately, then age. Lanes are read only as far as the pass gets.
 */
export class Line {
  /** The first is last. */
  private readonly heads: Place[] = [];
  private readonly uses = new Map<string, number>();
  private readonly reached = new Map<string, number>();
  private readonly depths = new Map<Rank, number>();

  constructor(
    private readonly state: State,
    private readonly now: number,
  ) {
    for (const queue of state.index.lanes.queues.keys()) this.admitLevel(queue, Infinity);
  }

  /** A head leaves the line, and returns only by `start` or `passOver`. One that is not `isEligible` takes those behind it along. */
  next(isEligible: (lane: Lane) => boolean): Head | undefined {
    const { heads } = this;
    heads.sort(
      (a, b) =>
        a.queuePriority - b.queuePriority ||
        a.lane.priority - b.lane.priority ||
        this.useOf(b.lane.owner) - this.useOf(a.lane.owner) ||
        b.job - a.job,
    );
    let head = heads.pop();
    while (head && !isEligible(head.lane)) head = heads.pop();
    if (!head) return undefined;
    this.admitLevel(head.lane.queue, head.lane.priority);
    if (head.rank) this.admit(head.rank, head.job);
    const { units = unitsOf(this.state, head.lane), unit = units.next().value } = head;
    // A lane can empty while the pass pauses.
    return unit ? { ...head, units, unit } : this.next(isEligible);
  }

  /** Charges the head's owner for its attempt, and puts the rest of the lane back. */
  start(head: Head): void {
    const { owner, need } = head.lane;
    this.uses.set(owner, this.useOf(owner) + startChargeMs * (need.get('cpus') ?? 1));
    this.putBack(head, head.units);
  }

  /** Puts the lane back without the head's job. */
  passOver(head: Head): void {
    this.putBack(head, unitsOf(this.state, head.lane, head.unit.job.row.id));
  }

  private putBack({ lane, queuePriority }: Head, units: Head['units']): void {
    const unit = units.next().value;
    if (unit) this.heads.push({ lane, queuePriority, job: unit.job.row.id, units, unit });
  }

  /** Lets in the priority below one that the pass has reached. */
  private admitLevel(queue: string, reached: number): void {
    if (reached >= (this.reached.get(queue) ?? NaN)) return;
    this.reached.set(queue, reached);
    for (const rank of this.state.index.lanes.queues.get(queue)?.below(reached) ?? []) this.admit(rank, 0);
  }

  private admit(rank: Rank, afterJob: number): void {
    const depth = this.depths.get(rank) ?? 0;
    const lane = rank.after(afterJob);
    if (!lane || depth === maxLanesPerRank) return;
    this.depths.set(rank, depth + 1);
    const queuePriority = this.state.index.queues.get(lane.queue)?.row.priority ?? 0;
    this.heads.push({ lane, queuePriority, job: lane.ids.after(0) ?? 0, rank });
  }

  private useOf(owner: string): number {
    const use = this.uses.get(owner) ?? this.state.index.recentUse.cpuMsOf(owner, this.now);
    this.uses.set(owner, use);
    return use;
  }
}
