import type { SnapshotHeader, SnapshotWriter } from '../../wal/contract.js';
import { createSnapshotWriter } from '../../wal/snapshot-file.js';
import type { Replica } from '../replica.js';
import { StateCopy } from './copy.js';

/** A snapshot is due when the log has grown by half the last one's size, so their cost stays in step with the work. */
const logBytesPerSnapshotByte = 0.5;
const minLogBytes = 16 * 1024 * 1024;
/** How much compacted log a leader keeps in memory for standbys that are catching up. */
const maxRetainedBytes = 256 * 1024 * 1024;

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
    const writer = createSnapshotWriter(ports.disk, copy.header, fail);
    let bytes = 0;
    const writeNext = (): void => {
      if (this.writer !== writer) return;
      const chunk = copy.next();
      bytes += chunk?.length ?? 0;
      if (chunk !== undefined) writer.write(chunk, writeNext);
      else if (copy.verify()) writer.finish(() => this.writer === writer && this.compact(copy.header, bytes));
    };
    this.writer = writer;
    writeNext();
  }

  private compact(header: SnapshotHeader, bytes: number): void {
    const { store, role, ports } = this.replica;
    const neededAfterLsn = Math.min(role?.leadership?.neededAfterLsn() ?? Infinity, header.lsn);
    const isAffordable = store.log.bytesAfter(neededAfterLsn, header.lsn) <= maxRetainedBytes;
    store.compact(header, isAffordable ? neededAfterLsn : header.lsn);
    this.writer = undefined;
    this.lastSnapshotBytes = bytes;
    ports.logger.info({ lsn: header.lsn, bytes }, 'wrote a snapshot and compacted the log');
  }
}
