import type { Clock } from '../ports/clock.js';
import { limits } from '../protocol/limits.js';
import { refuse, type Refusal } from '../protocol/result.js';
import type { Party } from './turns.js';

/** A caller with fewer calls than this in flight is modest: it is not the one that fills the leader's limits. */
const modestCalls = 16;
const givingWayMs = 2000;

const overLimit = refuse('too_many_requests', `an owner may have ${limits.callsPerOwner} calls in flight`);
const giveWay = refuse(
  'not_ready',
  'the controller is full, and this caller has many calls in flight while others wait',
);

/**
 * The leader's limits are first come, first served. So when a modest caller is refused with `not_ready`, callers with
 * many calls in flight are refused for `givingWayMs`.
 */
export class Shares {
  private readonly byOwner = new Map<string, number>();
  private readonly byConnection = new WeakMap<object, number>();
  private slighted: { readonly owner: string; readonly until: number } | undefined;

  constructor(private readonly clock: Clock) {}

  /** Unless it refuses, `leave` must follow. */
  enter(party: Party): Refusal | undefined {
    const { owner, connection } = party;
    const owned = this.byOwner.get(owner) ?? 0;
    if (owned >= limits.callsPerOwner) return overLimit;
    if (this.slighted && this.clock.monotonic() > this.slighted.until) this.slighted = undefined;
    if (
      this.slighted &&
      (owner === this.slighted.owner ? (this.byConnection.get(connection) ?? 0) : owned) >= modestCalls
    )
      return giveWay;
    this.count(party, 1);
    return undefined;
  }

  leave(party: Party, metCap: boolean): void {
    this.count(party, -1);
    const calls = this.byOwner.size > 1 ? this.byOwner.get(party.owner) : this.byConnection.get(party.connection);
    if (metCap && (calls ?? 0) < modestCalls)
      this.slighted = { owner: party.owner, until: this.clock.monotonic() + givingWayMs };
  }

  private count({ owner, connection }: Party, step: 1 | -1): void {
    const owned = (this.byOwner.get(owner) ?? 0) + step;
    if (owned > 0) this.byOwner.set(owner, owned);
    else this.byOwner.delete(owner);
    this.byConnection.set(connection, (this.byConnection.get(connection) ?? 0) + step);
  }
}
