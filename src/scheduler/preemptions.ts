import type { Sliced } from '../protocol/sliced.js';
import type { AttemptKey } from '../protocol/worker-messages.js';
import type { Demand } from '../state/demand.js';
import type { Preemption } from '../state/entries.js';
import type { Indexes } from '../state/indexes/indexes.js';
import { mayPreempt, needOn } from '../state/room.js';
import type { Bin, Bins, Candidate, Unwanted } from './bins.js';
import { chooseVictims, type Victim } from './victims.js';

/** These bound what applying a plan costs. A claim that needs more victims gets them in later passes. */
const maxVictimsPerPass = 256;
const maxClaimsPerPass = 64;
/** How often one pass searches all the workers in vain. */
const maxFailedSearches = 32;

interface Offer {
  readonly bin: Bin;
  readonly victims: readonly Victim[];
  /** When the oldest of them was assigned. */
  readonly since: number;
}

/** The room that one pass claims, and the attempts that it stops for that. */
export class Preemptions {
  readonly planned: Preemption[] = [];
  private readonly stopped = new Set<string>();
  private failedSearches = 0;

  constructor(
    private readonly index: Indexes,
    private readonly bins: Bins,
  ) {}

  /** Whether a job of this queue could get anything by preemption in this pass. */
  mayServe(queue: string): boolean {
    const { queues } = this.index;
    if (this.isFull || this.failedSearches === maxFailedSearches) return false;
    return queues.get(queue)?.row.preempts?.some((lower) => queues.get(lower)?.running) ?? false;
  }

  /** Claims the workers where the job costs least, if `isAllowed` there, and returns them. */
  *claim(
    key: AttemptKey,
    demand: Candidate,
    isUnwanted: Unwanted,
    isAllowed: (bins: readonly Bin[]) => boolean,
  ): Sliced<Bin[] | undefined> {
    // A reservation gives way only if its job could be preempted too.
    const isOpen = (bin: Bin): boolean =>
      !bin.reservation || bin.leavesReservation(demand) || mayPreempt(this.index, demand, bin.reservation.demand);
    const offers = yield* this.offersOf(this.bins.hostsOf(demand, isUnwanted).filter(isOpen), key.id, demand);
    const best = offers.sort((a, b) => a.victims.length - b.victims.length || b.since - a.since).slice(0, demand.nodes);
    const bins = best.map(({ bin }) => bin);
    if (bins.length < demand.nodes || !isAllowed(bins)) return void this.failedSearches++;
    for (const bin of bins) bin.claim(key.id, demand);
    this.plan(key, bins, best);
    return bins;
  }

  /** Stops whatever is still in the way of a claim, or gives the claim up if that would not be enough. */
  *pursue(key: AttemptKey, demand: Demand, bins: readonly Bin[]): Sliced<void> {
    const offers = yield* this.offersOf(bins, key.id, demand);
    if (offers.length < bins.length) this.giveUp(key);
    else if (!this.isFull && offers.some(({ victims }) => victims.length > 0)) this.plan(key, bins, offers);
  }

  giveUp({ id, attempt }: AttemptKey): void {
    if (!this.isFull) this.planned.push({ id, attempt, workers: [], victims: [] });
  }

  private get isFull(): boolean {
    return this.planned.length === maxClaimsPerPass || this.stopped.size === maxVictimsPerPass;
  }

  private *offersOf(bins: readonly Bin[], id: string, demand: Demand): Sliced<Offer[]> {
    const offers: Offer[] = [];
    for (const bin of bins) {
      const attempts = [...bin.load.attempts].map(([id, held]) => ({ id, held }));
      const leaving = new Set(
        attempts.filter(({ id, held }) => !held.isWanted || this.stopped.has(id)).map(({ held }) => held),
      );
      const candidates = attempts.filter(
        ({ held }) => !leaving.has(held) && mayPreempt(this.index, demand, held.demand),
      );
      const victims = yield* chooseVictims(
        candidates,
        needOn(bin.load, demand),
        bin.room(id, (held) => leaving.has(held)),
      );
      const since = victims?.reduce((oldest, { held }) => Math.min(oldest, held.attempt.assignedAt), Infinity) ?? 0;
      if (victims) offers.push({ bin, victims, since });
      yield;
    }
    return offers;
  }

  private plan({ id, attempt }: AttemptKey, bins: readonly Bin[], offers: readonly Offer[]): void {
    const victims: AttemptKey[] = [];
    for (const victim of offers.flatMap((offer) => offer.victims)) {
      if (this.stopped.size === maxVictimsPerPass || this.stopped.has(victim.id)) continue;
      this.stopped.add(victim.id);
      victims.push({ id: victim.id, attempt: victim.held.attempt.number });
    }
    this.planned.push({ id, attempt, workers: bins.map((bin) => bin.name), victims });
  }
}
