import assert from 'node:assert/strict';
import type { LogEntry, Position } from '../protocol/log-entry.js';

export const origin: Position = { lsn: 0, term: 0 };

/** What an entry costs besides its payload, so that empty entries count towards byte bounds too. */
const entryOverheadBytes = 32;

/** The election rule: a later last term wins, then a longer log. */
export function isAhead(one: Position, other: Position): boolean {
  return one.term > other.term || (one.term === other.term && one.lsn > other.lsn);
}

/** The entries held in memory: all those after `base`. Sizes count characters, which is close enough for bounds. */
export class Log {
  private entries: LogEntry[] = [];
  /** `totals[i]` is a running size up to and including the entry at `base.lsn + i`. */
  private totals = [0];

  constructor(public base: Position) {}

  get lastLsn(): number {
    return this.base.lsn + this.entries.length;
  }

  get last(): Position {
    return this.positionAt(this.lastLsn);
  }

  entryAt(lsn: number): LogEntry {
    const entry = this.entries[lsn - this.base.lsn - 1];
    if (!entry) assert.fail(`entry ${lsn} is outside the log, which holds ${this.base.lsn + 1} to ${this.lastLsn}`);
    return entry;
  }

  positionAt(lsn: number): Position {
    return lsn === this.base.lsn ? this.base : { lsn, term: this.entryAt(lsn).term };
  }

  holds({ lsn, term }: Position): boolean {
    return lsn >= this.base.lsn && lsn <= this.lastLsn && this.positionAt(lsn).term === term;
  }

  /** The size of the entries after `lsn` up to `throughLsn`, of those still held. */
  bytesAfter(lsn: number, throughLsn = this.lastLsn): number {
    return this.bytesThrough(throughLsn) - this.bytesThrough(Math.max(lsn, this.base.lsn));
  }

  /** A running size, from where this log began or was last restarted. Forgetting entries does not lower it. */
  bytesThrough(lsn: number): number {
    return this.totals[lsn - this.base.lsn] ?? 0;
  }

  /** Entries after `lsn` up to `maxBytes`, but always one if there is any. */
  batchAfter(lsn: number, maxBytes: number): LogEntry[] {
    let end = Math.min(lsn + 1, this.lastLsn);
    while (end < this.lastLsn && this.bytesAfter(lsn, end + 1) <= maxBytes) end++;
    return this.entries.slice(lsn - this.base.lsn, end - this.base.lsn);
  }

  /**
   * The last position at which our log could match a log that holds `theirs`. Terms never fall along a log, so our
   * entries of a later term cannot match, and each round trip skips whole terms. Below `base`, only the LSN is valid.
   */
  lastPossibleMatch(theirs: Position): Position {
    let lsn = Math.min(theirs.lsn, this.lastLsn);
    while (lsn >= this.base.lsn && this.positionAt(lsn).term > theirs.term) lsn--;
    return lsn >= this.base.lsn ? this.positionAt(lsn) : { lsn, term: theirs.term };
  }

  append(entry: LogEntry): void {
    if (entry.lsn !== this.lastLsn + 1) assert.fail(`entry ${entry.lsn} does not follow ${this.lastLsn}`);
    this.totals.push((this.totals[this.entries.length] ?? 0) + entry.payload.length + entryOverheadBytes);
    this.entries.push(entry);
  }

  truncateFrom(lsn: number): void {
    assert(lsn > this.base.lsn, 'a truncation reaches into the snapshot');
    this.entries.length = lsn - this.base.lsn - 1;
    this.totals.length = this.entries.length + 1;
  }

  forgetThrough(lsn: number): void {
    const count = lsn - this.base.lsn;
    if (count <= 0) return;
    this.base = this.positionAt(lsn);
    this.entries = this.entries.slice(count);
    this.totals = this.totals.slice(count);
  }

  restartAt(base: Position): void {
    this.base = { lsn: base.lsn, term: base.term };
    this.entries = [];
    this.totals = [0];
  }
}
