import { type SharedKind, sharedKinds } from '../state/indexes/recent-use.js';
import type { Shape, ShapeGroup } from '../state/indexes/shapes.js';
import type { State } from '../state/state.js';
import { type Unit, unitsOf } from './units.js';

/** How long an owner is charged for a start, so that owners with equal use take turns within a pass. */
const startChargeMs = 1000;
/** So that one owner's many kinds of job cannot use up a pass. */
const maxShapesPerGroup = 1024;

/** A shape, and how far this pass has come in it. */
interface Cursor {
  readonly shape: Shape;
  readonly queuePriority: number;
  readonly job: number;
  /** Set until the next shape of its group has been admitted. */
  readonly group?: ShapeGroup;
  readonly units?: Generator<Unit, undefined>;
  readonly unit?: Unit;
}

/** The cursor whose turn it is, with the attempt that it would start. */
export type Head = Cursor & Required<Pick<Cursor, 'units' | 'unit'>>;

/**
 * Who is next during one pass: by the priority of the queue, then that of the job, then the owner who has had least
 * lately, then age. Shapes are read only as far as the pass gets.
 */
export class JobOrder {
  /** Sorted so that `pop` gives the one whose turn it is. */
  private readonly heads: Cursor[] = [];
  /** By owner, as shares of the whole cluster, times milliseconds. */
  private readonly uses = new Map<string, Record<SharedKind, number>>();
  private readonly reached = new Map<string, number>();
  private readonly depths = new Map<ShapeGroup, number>();

  constructor(
    private readonly state: State,
    private readonly now: number,
  ) {
    for (const queue of state.index.shapes.queues.keys()) this.admitPriority(queue, Infinity);
  }

  /**
   * Takes out the head whose turn it is; `start` or `passOver` puts its shape back. A shape that is not `isEligible` is
   * dropped from this pass, with the later shapes of its group.
   */
  next(isEligible: (shape: Shape) => boolean): Head | undefined {
    const { heads } = this;
    heads.sort(
      (a, b) =>
        a.queuePriority - b.queuePriority ||
        a.shape.priority - b.shape.priority ||
        this.useBefore(b.shape) - this.useBefore(a.shape) ||
        b.job - a.job,
    );
    let head = heads.pop();
    while (head && !isEligible(head.shape)) head = heads.pop();
    if (!head) return undefined;
    this.admitPriority(head.shape.queue, head.shape.priority);
    if (head.group) this.admit(head.group, head.job);
    const { units = unitsOf(this.state, head.shape), unit = units.next().value } = head;
    // A shape can empty while the pass pauses.
    return unit ? { ...head, units, unit } : this.next(isEligible);
  }

  /** Charges the head's owner for its attempt, and puts the rest of the shape back. */
  start(head: Head): void {
    const { owner, need, nodes } = head.shape;
    const use = this.usesOf(owner);
    for (const kind of sharedKinds) use[kind] += this.shareOf(kind, startChargeMs * nodes * (need.get(kind) ?? 0));
    this.putBack(head, head.units);
  }

  /** Puts the shape back without the head's job. */
  passOver(head: Head): void {
    this.putBack(head, unitsOf(this.state, head.shape, head.unit.job.row.id));
  }

  private putBack({ shape, queuePriority }: Head, units: Head['units']): void {
    const unit = units.next().value;
    if (unit) this.heads.push({ shape, queuePriority, job: unit.job.row.id, units, unit });
  }

  /** Admits the next priority below one that the pass has reached. */
  private admitPriority(queue: string, reached: number): void {
    if (reached >= (this.reached.get(queue) ?? NaN)) return;
    this.reached.set(queue, reached);
    for (const group of this.state.index.shapes.queues.get(queue)?.below(reached) ?? []) this.admit(group, 0);
  }

  private admit(group: ShapeGroup, afterJob: number): void {
    const depth = this.depths.get(group) ?? 0;
    const shape = group.after(afterJob);
    if (!shape || depth === maxShapesPerGroup) return;
    this.depths.set(group, depth + 1);
    const queuePriority = this.state.index.queues.get(shape.queue)?.row.priority ?? 0;
    this.heads.push({ shape, queuePriority, job: shape.ids.after(0) ?? 0, group });
  }

  /** GPUs are the scarce thing for a job that asks for any. For the rest it is whichever the owner has had more of. */
  private useBefore({ owner, need }: Shape): number {
    const { cpus, memoryBytes, gpus } = this.usesOf(owner);
    return need.has('gpus') ? gpus : Math.max(cpus, memoryBytes);
  }

  private usesOf(owner: string): Record<SharedKind, number> {
    const of = (kind: SharedKind): number => this.shareOf(kind, this.state.index.recentUse.of(owner, kind, this.now));
    const uses = this.uses.get(owner) ?? { cpus: of('cpus'), memoryBytes: of('memoryBytes'), gpus: of('gpus') };
    this.uses.set(owner, uses);
    return uses;
  }

  private shareOf(kind: SharedKind, amount: number): number {
    return amount / (this.state.index.totalCapacity.get(kind) || Infinity);
  }
}
