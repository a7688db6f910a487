import type { StoredSnapshot } from '../../wal/contract.js';
import { SnapshotWriter } from '../../wal/snapshot-file.js';
import type { Replica } from '../replica.js';
import { StateCopy } from './copy.js';

/** A snapshot is due when the log has grown by a share of the last one's size, so their cost keeps step with the work. */
const logBytesPerSnapshotByte = 0.25;
const minLogBytes = 16 * 1024 * 1024;
/** How much compacted log a leader keeps in memory for standbys that are catching up, as a share of `--max-state`. */
const maxRetainedShare = 0.25;

/** Writes this node's own snapshots, and compacts the log behind them. */
export class SnapshotTaker {
  private writer: SnapshotWriter | undefined;

  constructor(
    private readonly replica: Replica,
    private lastSnapshotBytes: number,
  ) {}

  maybeTake(): void {
    if (!this.writer && this.replica.isTrusted && this.isDue()) this.take();
  }

  abort(): void {
    this.writer?.abort();
    this.writer = undefined;
  }

  /** A snapshot from the leader has overtaken whatever we were writing. */
  superseded(snapshotBytes: number): void {
    this.abort();
    this.lastSnapshotBytes = snapshotBytes;
  }

  private isDue(): boolean {
    const { store, state, settings } = this.replica;
    if (settings.snapshotEvery !== null) return state.appliedLsn - store.snapshotLsn >= settings.snapshotEvery;
    const dueBytes = Math.max(minLogBytes, this.lastSnapshotBytes * logBytesPerSnapshotByte);
    return store.log.bytesAfter(store.snapshotLsn, state.appliedLsn) >= dueBytes;
  }

  private take(): void {
    const { ports, fail } = this.replica;
    const copy = new StateCopy(this.replica);
    const writer = new SnapshotWriter(ports, copy.header, fail);
    const writeNext = (): void => {
      const chunk = copy.next();
      if (chunk !== undefined) writer.write(chunk, writeNext);
      else if (copy.verify()) writer.finish((stored) => this.compact(stored));
    };
    this.writer = writer;
    writeNext();
  }

  private compact(snapshot: StoredSnapshot): void {
    const { lsn, bytes } = snapshot;
    const { store, role, ports, settings } = this.replica;
    const neededAfterLsn = Math.min(role?.leadership?.standbys.neededAfterLsn() ?? Infinity, lsn);
    const isAffordable = store.log.bytesAfter(neededAfterLsn, lsn) <= maxRetainedShare * settings.maxStateBytes;
    store.compact(snapshot, isAffordable ? neededAfterLsn : lsn);
    this.writer = undefined;
    this.lastSnapshotBytes = bytes;
    ports.logger.info({ lsn, bytes }, 'wrote a snapshot and compacted the log');
  }
}
