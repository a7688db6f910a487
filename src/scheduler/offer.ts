import { addTo, fits, type Amounts } from '../state/amounts.js';
import type { WorkerLoad } from '../state/indexes/indexes.js';
import type { Lane } from '../state/indexes/lanes.js';
import { freeRoom } from '../state/room.js';

/** When a blocked job could start on a worker at the latest, and what would be left over beside it then. */
export interface Reservation {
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

/** One worker during one pass. */
export class Offer {
  reservation: Reservation | undefined;
  private room: Amounts | undefined;
  private readonly placed: Tenant[] = [];

  constructor(
    readonly load: WorkerLoad,
    private readonly now: number,
  ) {}

  get hasFreeCpu(): boolean {
    const { capacity, used } = this.load;
    return (this.room?.get('cpus') ?? (capacity.get('cpus') ?? 0) - (used.get('cpus') ?? 0)) > 0;
  }

  /** Takes the room if it is free, and if the job either ends before the reservation or fits beside it. */
  take({ need, timeLimitMs }: Lane): boolean {
    if (!this.hasFreeCpu || !fits(need, (this.room ??= freeRoom(this.load)))) return false;
    const endsAt = this.now + (timeLimitMs ?? Infinity);
    const { reservation } = this;
    if (reservation && !(endsAt <= reservation.startsAt && reservation.startsAt < Infinity)) {
      if (!fits(need, reservation.spare)) return false;
      addTo(reservation.spare, need, -1);
    }
    addTo(this.room, need, -1);
    this.placed.push({ need, since: this.now, endsAt });
    return true;
  }

  /** Undefined if the job would not fit even an empty worker. */
  quote(need: Amounts): Reservation | undefined {
    if (!fits(need, this.load.capacity)) return undefined;
    const held = [...this.load.attempts.values()].map(({ need, attempt: { assignedAt, startedAt, timeLimitMs } }) => ({
      need,
      since: assignedAt,
      endsAt: (startedAt ?? assignedAt) + (timeLimitMs ?? Infinity),
    }));
    // Between two that have no limit, Infinity less Infinity is NaN, and the older counts as ending first.
    const tenants = [...held, ...this.placed].sort((a, b) => a.endsAt - b.endsAt || a.since - b.since);
    const free = this.room ?? freeRoom(this.load);
    const room = new Map(free);
    for (const [index, tenant] of tenants.entries()) {
      if (!fits(need, addTo(room, tenant.need, 1))) continue;
      // With no limit to go by, any of them may be the one that ends, so only what is free now can be spare.
      const spare = addTo(tenant.endsAt < Infinity ? room : new Map(free), need, -1);
      return { startsAt: tenant.endsAt, waitsFor: index + 1, spare };
    }
    return undefined;
  }
}
