import type { Sliced } from '../protocol/sliced.js';
import { addTo, type Amounts, fits, raiseTo } from '../state/amounts.js';
import { type Demand, needOfShare } from '../state/demand.js';
import type { Indexes } from '../state/indexes/indexes.js';
import type { HeldAttempt, WorkerLoad } from '../state/indexes/loads.js';
import type { Shape } from '../state/indexes/shapes.js';
import { stepsDuring } from '../state/job.js';
import { admits, couldHost, freeOf, needOn, roomOnceGone, shareOn } from '../state/room.js';

/** When a blocked job could start on a worker at the latest, and what would be left over beside it then. */
interface Reservation {
  readonly demand: Demand;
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

export type Candidate = Demand & Pick<Shape, 'timeLimitMs'>;
export type Unwanted = (bin: Bin) => boolean;

/** One worker during one pass. Its attempts can end while the pass pauses, so its room is never copied. */
export class Bin {
  reservation: Reservation | undefined;
  private placed: { readonly total: Amounts; readonly tenants: Tenant[]; readonly gpus: number[] } | undefined;

  constructor(
    public load: WorkerLoad,
    private readonly moment: Moment,
  ) {}

  get name(): string {
    return this.load.row.name;
  }

  /** What the job `id` would have here once the attempts that `leave` are gone. */
  room(id = '', leaves?: (held: HeldAttempt) => boolean): Amounts {
    const room = roomOnceGone(this.load, id, leaves);
    return this.placed ? addTo(room, this.placed.total, -1) : room;
  }

  free(kind: string, isClaimant = false): number {
    return freeOf(this.load, kind, isClaimant) - (this.placed?.total.get(kind) ?? 0);
  }

  hasRoomFor(demand: Demand, isClaimant = false): boolean {
    const isFree = (need: Amounts): boolean => {
      for (const [kind, amount] of need) if (amount > this.free(kind, isClaimant)) return false;
      return true;
    };
    return isFree(needOn(this.load, demand)) && (!this.load.row.gpuTypes || isFree(this.exactNeed(demand)));
  }

  /** The room is free, and the job either ends before the reservation or fits beside it. */
  suits(job: Candidate): boolean {
    if (!this.hasRoomFor(job)) return false;
    const spare = this.spareFor(job);
    return !spare || fits(this.exactNeed(job), spare);
  }

  take(job: Candidate): void {
    const share = shareOn(this.load, job, this.placed?.gpus);
    const need = needOfShare(job, this.load.row, share);
    const spare = this.spareFor(job);
    if (spare) addTo(spare, need, -1);
    this.placed ??= { total: new Map(), tenants: [], gpus: [] };
    addTo(this.placed.total, need, 1);
    this.placed.gpus.push(...share.gpus);
    this.placed.tenants.push({ need, since: this.moment.now, endsAt: this.endOf(job) });
  }

  /** Whether the job could have room here, once there is some, and not delay the reservation. */
  leavesReservation(job: Candidate): boolean {
    const spare = this.spareFor(job);
    return !spare || fits(needOn(this.load, job), spare);
  }

  /** For the rest of this pass. */
  claim(id: string, job: Candidate): void {
    const spare = this.spareFor(job);
    if (spare) addTo(spare, needOn(this.load, job), -1);
    this.load = { ...this.load, claims: new Map(this.load.claims).set(id, job) };
  }

  dropClaim(id: string): void {
    const claims = new Map(this.load.claims);
    claims.delete(id);
    this.load = { ...this.load, claims };
  }

  /** For a start no earlier than `notBefore`. Undefined if the job would not fit even once every attempt has ended. */
  quote(demand: Demand, notBefore = this.moment.now): Reservation | undefined {
    const need = needOn(this.load, demand);
    const free = this.room();
    const room = new Map(free);
    let [startsAt, waitsFor] = [notBefore, 0];
    for (const tenant of this.tenants()) {
      const isNeeded = !fits(need, room);
      if (!isNeeded && tenant.endsAt > notBefore) break;
      addTo(room, tenant.need, 1);
      if (isNeeded) [startsAt, waitsFor] = [Math.max(startsAt, tenant.endsAt), waitsFor + 1];
    }
    // With no limit to go by, any of them may be the one that ends, so only what is free now can be spare.
    return fits(need, room)
      ? { demand, startsAt, waitsFor, spare: addTo(startsAt < Infinity ? room : free, need, -1) }
      : undefined;
  }

  /** In the order in which they must end. */
  private tenants(): Tenant[] {
    const held = [...this.load.attempts.values()].map(({ need, demand, attempt }) => {
      const { assignedAt, startedAt, timeLimitMs } = attempt;
      const steps = stepsDuring(attempt, this.moment.steppedMs);
      const endsAt = (startedAt ?? assignedAt) + steps + (timeLimitMs ?? Infinity) + demand.graceMs;
      return { need, since: assignedAt + steps, endsAt };
    });
    // Between two that have no limit, Infinity less Infinity is NaN, and the older counts as ending first.
    return [...held, ...(this.placed?.tenants ?? [])].sort((a, b) => a.endsAt - b.endsAt || a.since - b.since);
  }

  private exactNeed(demand: Demand): Amounts {
    return needOfShare(demand, this.load.row, shareOn(this.load, demand, this.placed?.gpus));
  }

  private endOf({ timeLimitMs, graceMs }: Candidate): number {
    return this.moment.now + (timeLimitMs ?? Infinity) + graceMs;
  }

  /** What the job must fit into, if it would still be running when the reservation is due. */
  private spareFor(job: Candidate): Amounts | undefined {
    const { startsAt = Infinity, spare } = this.reservation ?? {};
    return this.endOf(job) <= startsAt && startsAt < Infinity ? undefined : spare;
  }
}

/** All the workers of one pass, in the order in which they are filled. */
export class Bins {
  private readonly all: Bin[];
  /** Those with a free CPU. */
  private readonly open: Bin[];
  private byName: Map<string, Bin> | undefined;
  /** Bounds on what any one worker has free, and has at all, which spare most blocked jobs a search. */
  private mostFree: Amounts | undefined;
  private mostCapacity: Amounts | undefined;

  constructor(
    private readonly index: Indexes,
    loads: WorkerLoad[],
    moment: Moment,
  ) {
    // Workers with GPUs are filled last.
    loads.sort((a, b) => (a.row.capacity.gpus ?? 0) - (b.row.capacity.gpus ?? 0));
    this.all = loads.map((load) => new Bin(load, moment));
    this.open = this.all.filter((bin) => bin.free('cpus') > 0);
  }

  get areFull(): boolean {
    return this.open.length === 0;
  }

  named(name: string): Bin | undefined {
    this.byName ??= new Map(this.all.map((bin) => [bin.name, bin]));
    return this.byName.get(name);
  }

  /** The workers that could run the job if they were empty. */
  hostsOf(demand: Demand, isUnwanted: Unwanted): Bin[] {
    this.mostCapacity ??= this.all.reduce<Amounts>((most, { load }) => raiseTo(most, load.capacity), new Map());
    if (!fits(demand.need, this.mostCapacity)) return [];
    return this.all.filter((bin) => couldHost(this.index, bin.load, demand) && !isUnwanted(bin));
  }

  /** As many workers as the job needs, or none. */
  find(job: Candidate, isUnwanted: Unwanted): Bin[] | undefined {
    if (this.mostFree && !fits(job.need, this.mostFree)) return undefined;
    const found: Bin[] = [];
    for (const bin of this.open)
      if (bin.suits(job) && admits(this.index, bin.load, job) && !isUnwanted(bin) && found.push(bin) === job.nodes)
        return found;
    this.mostFree ??= this.open.reduce<Amounts>((most, bin) => raiseTo(most, bin.room()), new Map());
    return undefined;
  }

  take(bins: readonly Bin[], job: Candidate): void {
    this.mostFree = undefined;
    for (const bin of bins) {
      bin.take(job);
      const full = bin.free('cpus') <= 0 ? this.open.indexOf(bin) : -1;
      if (full >= 0) this.open.splice(full, 1);
    }
  }

  /** Reserves the workers where the job could start soonest, all for the same moment, which it returns. */
  *reserve(demand: Demand, isUnwanted: Unwanted): Sliced<number | undefined> {
    const offers: { bin: Bin; quote: Reservation }[] = [];
    for (const bin of this.hostsOf(demand, isUnwanted)) {
      const quote = bin.reservation ? undefined : bin.quote(demand);
      if (quote) offers.push({ bin, quote });
      yield;
    }
    offers.sort(({ quote: a }, { quote: b }) => a.startsAt - b.startsAt || a.waitsFor - b.waitsFor);
    const startsAt = offers[demand.nodes - 1]?.quote.startsAt;
    if (startsAt === undefined) return undefined;
    for (const { bin } of offers.slice(0, demand.nodes)) {
      bin.reservation = bin.quote(demand, startsAt);
      yield;
    }
    return startsAt;
  }
}
