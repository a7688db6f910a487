import type { ClusterEvent } from '../protocol/events.js';
import { refuse, succeed, type Result } from '../protocol/result.js';
import type { Applied } from '../state/apply.js';
import { firstIndex } from '../state/indexes/id-set.js';
import type { State } from '../state/state.js';

const maxKeptEvents = 100_000;
const trimmedEvents = 20_000;
const pageSize = 2000;

export interface EventPage {
  readonly events: ClusterEvent[];
  readonly next: number;
}

/** The latest applied events. Readers hold their own cursors, so a slow one costs nothing: its cursor expires. */
export class EventFeed {
  private events: ClusterEvent[] = [];
  /** All events after `floorLsn`, up to `lastLsn`, are here. */
  private floorLsn = 0;
  private lastLsn = 0;

  /** Restarts the feed from a new state. Cursors past that state's last event stay valid, since they missed nothing. */
  reset({ lastEventLsn, appliedLsn }: Pick<State, 'lastEventLsn' | 'appliedLsn'>): void {
    this.events = [];
    [this.floorLsn, this.lastLsn] = [lastEventLsn, appliedLsn];
  }

  push({ lsn, events }: Applied): void {
    this.lastLsn = lsn;
    for (const event of events) this.events.push(event);
    if (this.events.length <= maxKeptEvents + trimmedEvents) return;
    this.floorLsn = this.events[trimmedEvents]?.lsn ?? lsn;
    this.events = this.events.slice(this.indexOf(this.floorLsn + 1));
  }

  /** Where to read from to get about the last `count` events. */
  startOfLast(count: number): number {
    return this.events[Math.max(0, this.events.length - count)]?.lsn ?? this.lastLsn + 1;
  }

  read(fromLsn: number): Result<EventPage> {
    if (Math.max(fromLsn, 1) <= this.floorLsn) {
      return refuse(
        'cursor_expired',
        `events before LSN ${this.floorLsn + 1} are no longer kept; read the state afresh and go on from there`,
      );
    }
    const start = this.indexOf(fromLsn);
    const throughLsn = this.events[start + pageSize]?.lsn ?? this.lastLsn;
    return succeed({
      events: this.events.slice(start, this.indexOf(throughLsn + 1)),
      next: Math.max(fromLsn, throughLsn + 1),
    });
  }

  private indexOf(lsn: number): number {
    return firstIndex(this.events.length, (index) => (this.events[index]?.lsn ?? Infinity) >= lsn);
  }
}
