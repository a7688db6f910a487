import type { Position, SnapshotHeader, Witness } from '../protocol/log-entry.js';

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
  /** Null keeps the one that was recorded before. */
  readonly witness: Witness | null;
}

export interface StoredSnapshot extends SnapshotHeader {
  readonly file: string;
  readonly bytes: number;
}

export interface Damage {
  readonly file: string;
  readonly offset: number;
  readonly reason: string;
}

export interface WalObserver {
  /** Asked as a frame is cut, and when idle. */
  marks(): Marks;
  /** A frame is durable. `last` is the log's last entry as of that frame, unless it has been truncated since. */
  onSynced(last: Position | null, elapsedMs: number): void;
  /** A fenced node's old files have been moved to this folder. */
  onSetAside?(folder: string): void;
  /** A write or sync failed. Nothing is written, and nothing is called back, afterwards. */
  onFailure(error: Error): void;
}
