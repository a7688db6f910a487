import type { Sliced } from '../protocol/sliced.js';
import { addTo, fits, raiseTo, type Amounts } from '../state/amounts.js';
import type { WorkerLoad } from '../state/indexes/indexes.js';
import type { Shape } from '../state/indexes/shapes.js';
import { stepsDuring } from '../state/job.js';
import { freeRoom } from '../state/room.js';

/** When a blocked job could start on a worker at the latest, and what would be left over beside it then. */
interface Reservation {
  /** Infinite if it waits for an attempt that has no time limit. */
  readonly startsAt: number;
  /** How many attempts must end first. It only falls as the worker drains, which keeps a reservation where it is. */
  readonly waitsFor: number;
  readonly spare: Amounts;
}

interface Tenant {
  readonly need: Amounts;
  readonly since: number;
  readonly endsAt: number;
}

/** The time of a pass, and the cluster's sum of clock steps. */
export interface Moment {
  readonly now: number;
  readonly steppedMs: number;
}

type Unwanted = (worker: string) => boolean;

/** One worker during one pass. Its attempts can end while the pass pauses, so its room is never copied. */
export class Bin {
  reservation: Reservation | undefined;
  private placed: { readonly total: Amounts; readonly tenants: Tenant[] } | undefined;

  constructor(
    readonly load: WorkerLoad,
    private readonly moment: Moment,
  ) {}

  get room(): Amounts {
    return this.placed ? addTo(freeRoom(this.load), this.placed.total, -1) : freeRoom(this.load);
  }

  free(kind: string): number {
    const { capacity, used } = this.load;
    return (capacity.get(kind) ?? 0) - (used.get(kind) ?? 0) - (this.placed?.total.get(kind) ?? 0);
  }

  /** The room is free, and the job either ends before the reservation or fits beside it. */
  suits(shape: Shape): boolean {
    for (const [kind, amount] of shape.need) if (amount > this.free(kind)) return false;
    const spare = this.spareFor(shape);
    return !spare || fits(shape.need, spare);
  }

  take(shape: Shape): void {
    const { need } = shape;
    const spare = this.spareFor(shape);
    if (spare) addTo(spare, need, -1);
    this.placed ??= { total: new Map(), tenants: [] };
    addTo(this.placed.total, need, 1);
    this.placed.tenants.push({ need, since: this.moment.now, endsAt: this.endOf(shape) });
  }

  /** Undefined if the job would not fit even an empty worker. */
  quote(need: Amounts): Reservation | undefined {
    if (!fits(need, this.load.capacity)) return undefined;
    const free = this.room;
    if (fits(need, free)) return { startsAt: this.moment.now, waitsFor: 0, spare: addTo(free, need, -1) };
    const held = [...this.load.attempts.values()].map(({ need, attempt }) => {
      const { assignedAt, startedAt, timeLimitMs } = attempt;
      const steps = stepsDuring(attempt, this.moment.steppedMs);
      return { need, since: assignedAt + steps, endsAt: (startedAt ?? assignedAt) + steps + (timeLimitMs ?? Infinity) };
    });
    // Between two that have no limit, Infinity less Infinity is NaN, and the older counts as ending first.
    const tenants = [...held, ...(this.placed?.tenants ?? [])].sort((a, b) => a.endsAt - b.endsAt || a.since - b.since);
    const room = new Map(free);
    for (const [index, tenant] of tenants.entries()) {
      if (!fits(need, addTo(room, tenant.need, 1))) continue;
      // With no limit to go by, any of them may be the one that ends, so only what is free now can be spare.
      const spare = addTo(tenant.endsAt < Infinity ? room : free, need, -1);
      return { startsAt: tenant.endsAt, waitsFor: index + 1, spare };
    }
    return undefined;
  }

  private endOf({ timeLimitMs }: Shape): number {
    return this.moment.now + (timeLimitMs ?? Infinity);
  }

  /** What the job must fit into, if it would still be running when the reservation is due. */
  private spareFor(shape: Shape): Amounts | undefined {
    const { startsAt = Infinity, spare } = this.reservation ?? {};
    return this.endOf(shape) <= startsAt && startsAt < Infinity ? undefined : spare;
  }
}

/** All the workers of one pass, in the order in which they are filled. */
export class Bins {
  private readonly all: Bin[];
  /** Those with a free CPU. */
  private readonly open: Bin[];
  /** Bounds on what any one worker has free, and has at all, which spare most blocked jobs a search. */
  private mostFree: Amounts | undefined;
  private mostCapacity: Amounts | undefined;

  constructor(loads: WorkerLoad[], moment: Moment) {
    // Workers with GPUs are filled last.
    loads.sort((a, b) => (a.row.capacity.gpus ?? 0) - (b.row.capacity.gpus ?? 0));
    this.all = loads.map((load) => new Bin(load, moment));
    this.open = this.all.filter((bin) => bin.free('cpus') > 0);
  }

  get areFull(): boolean {
    return this.open.length === 0;
  }

  find(shape: Shape, isUnwanted: Unwanted): Bin | undefined {
    if (this.mostFree && !fits(shape.need, this.mostFree)) return undefined;
    const found = this.open.find((bin) => bin.suits(shape) && !isUnwanted(bin.load.row.name));
    if (!found) this.mostFree ??= this.open.reduce<Amounts>((most, { room }) => raiseTo(most, room), new Map());
    return found;
  }

  take(bin: Bin, shape: Shape): void {
    bin.take(shape);
    this.mostFree = undefined;
    if (bin.free('cpus') <= 0) this.open.splice(this.open.indexOf(bin), 1);
  }

  /** On the worker where the job could start soonest. False if it fits on none of them. */
  *reserve({ need }: Shape, isUnwanted: Unwanted): Sliced<boolean> {
    this.mostCapacity ??= this.all.reduce<Amounts>((most, { load }) => raiseTo(most, load.capacity), new Map());
    if (!fits(need, this.mostCapacity)) return false;
    let best: { bin: Bin; quote: Reservation } | undefined;
    for (const bin of this.all) {
      const quote = isUnwanted(bin.load.row.name) ? undefined : bin.quote(need);
      if (!quote) continue;
      if (!best || (quote.startsAt - best.quote.startsAt || quote.waitsFor - best.quote.waitsFor) < 0)
        best = { bin, quote };
      yield;
    }
    if (best) best.bin.reservation = best.quote;
    return best !== undefined;
  }
}
