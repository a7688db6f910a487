import type { LogEntry, Position, Witness } from '../protocol/log-entry.js';

export interface Identity {
  readonly name: string;
  readonly incarnation: string;
}

export interface Vote {
  readonly term: number;
  /** The incarnation voted for in `term`. */
  readonly votedFor: string | null;
}

export interface Marks {
  readonly watermark: number;
  readonly witness: Witness | null;
}

export interface SnapshotHeader extends Position {
  /** The payload of the newest membership entry at or before `lsn`. */
  readonly membership: string;
  readonly witness: Witness;
}

export interface Damage {
  readonly file: string;
  readonly offset: number;
  readonly reason: string;
}

export interface RecoveredLog extends Marks {
  readonly verdict: 'CLEAN' | 'TRUNCATED';
  /** The torn tail, when the verdict is TRUNCATED. */
  readonly torn: Damage | null;
  readonly snapshot: SnapshotHeader | null;
  /** Every entry after the snapshot. */
  readonly entries: LogEntry[];
  readonly vote: Vote;
  readonly fence: string | null;
}

export interface CorruptLog {
  readonly verdict: 'CORRUPT';
  readonly damage: Damage;
}

export interface WalObserver {
  /** Asked as a frame is cut, and when idle. A null witness leaves the recorded one standing. */
  marks(): Marks;
  /** A frame is durable. `last` is the newest entry now on disk that no later call has truncated. */
  onSynced(last: Position, elapsedMs: number): void;
  /** A write or sync failed. Nothing is written, and no callback but `close`'s is called, afterwards. */
  onFailure(error: Error): void;
}

/** Calls are recorded in order, and reach the disk together in the next group commit. */
export interface Wal {
  /** `entry.lsn` follows the last entry. */
  append(entry: LogEntry): void;
  /** Drops `lsn` and all after it. */
  truncateFrom(lsn: number): void;
  saveVote(vote: Vote): void;
  saveFence(reason: string): void;
  /** Makes our own finished snapshot the start of the log, then deletes what it covers. */
  compact(snapshot: SnapshotHeader): void;
  /**
   * Makes a finished snapshot from the leader the start of the log. Atomically, its witness replaces ours, any
   * fence is lifted and, unless `keepLog`, every entry is dropped. A fenced node's old files are kept aside.
   */
  install(snapshot: SnapshotHeader, keepLog: boolean): void;
  /** Calls back once all that was recorded before is durable; at once if it is already. */
  afterSync(task: () => void): void;
  /** How long the write in flight has taken so far; 0 when there is none. */
  busyForMs(): number;
  /** Writes what is pending and the final marks, which seals the tail. */
  close(done: () => void): void;
  /** Stops at once, and writes nothing more. */
  abandon(): void;
}

/** Writes one snapshot file. Calls queue in order; after a failure only `onFailure` is called. */
export interface SnapshotWriter {
  write(chunk: string, done: () => void): void;
  /** Calls back when the file is durable under its final name. It counts only once the WAL adopts it. */
  finish(done: () => void): void;
  abort(): void;
}
