import type { MessageOf } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import type { StoredSnapshot } from '../../../wal/contract.js';
import { SnapshotWriter } from '../../../wal/snapshot-file.js';
import type { ApplyPump } from '../apply-pump.js';
import type { CommitEngine } from '../commit-engine.js';
import type { ReplicatedState } from '../contract.js';
import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';
import { StateCopy } from './copy.js';
import { SnapshotReceiver } from './stream.js';

/** A snapshot is due when the log has grown by this share of the last one, so a large state is written less often. */
const logBytesPerSnapshotByte = 0.25;
const minLogBytes = 16 * 1024 * 1024;
/** How much compacted log a leader keeps in memory for standbys that are catching up, as a share of `--max-state`. */
const maxRetainedShare = 0.25;
/** Applied entries leave memory in lots of this size, and at least one lot stays. */
const trimBytes = 4 * 1024 * 1024;

export interface SnapshotListener {
  /** The oldest LSN after which a connected standby still needs the log. */
  neededAfterLsn(): number;
  /** On a leader, no member needs the log up to here. */
  ackedByAllLsn(): number;
  /** The leader's snapshot has replaced the state. */
  onInstalled(): void;
}

/** Writes this node's own snapshots and compacts the log behind them, and installs the leader's. */
export class Snapshots {
  private writer: SnapshotWriter | undefined;
  /** The log's `bytesThrough` at the latest snapshot. */
  private coveredBytes = 0;
  /** The next trim forgets the log up to here. */
  private trimLsn = 0;

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly pump: ApplyPump,
    private lastSnapshotBytes: number,
    private readonly listener: SnapshotListener,
  ) {}

  copy(): StateCopy {
    return new StateCopy(this.scope, this.store, this.pump);
  }

  maybeTake(): void {
    if (!this.writer && this.pump.isTrusted && !this.pump.isDigesting && this.isDue()) this.take();
  }

  /** Between the snapshots of a large state, the log grows far beyond what is worth holding in memory as well. */
  maybeTrimLog(): void {
    const { log, durableLsn } = this.store;
    const { isTrusted, state } = this.pump;
    if (!isTrusted || log.bytesAfter(this.trimLsn, state.appliedLsn) < trimBytes) return;
    log.forgetThrough(Math.min(this.trimLsn, durableLsn, this.listener.ackedByAllLsn()));
    this.trimLsn = state.appliedLsn;
  }

  abort(): void {
    this.writer?.abort();
    this.writer = undefined;
  }

  receive(begin: MessageOf<'snapshotBegin'>, leader: Peer): SnapshotReceiver {
    const { scope, store, pump } = this;
    const receiver = new SnapshotReceiver(scope, pump.machine, begin, leader, (snapshot, state) => {
      const { lsn } = snapshot;
      // A divergent state is replaced even by an older one, so long as our log reaches back to it.
      const floorLsn = pump.isTrusted ? pump.state.appliedLsn : Math.max(store.snapshotLsn, store.log.base.lsn);
      if (lsn < floorLsn) return receiver.reject(`it ends at LSN ${lsn}, before our ${floorLsn}`);
      receiver.keep();
      this.install(snapshot, state);
      store.wal.afterSync(() => leader.send({ type: 'snapshotInstalled', term: begin.term, lsn }));
      this.listener.onInstalled();
    });
    return receiver;
  }

  private install(snapshot: StoredSnapshot, state: ReplicatedState): void {
    const { scope, store, commits, pump } = this;
    const { lsn, bytes } = snapshot;
    this.abort();
    this.lastSnapshotBytes = bytes;
    if (!store.log.holds(snapshot)) commits.truncatedFrom(0);
    store.install(snapshot);
    [this.coveredBytes, this.trimLsn] = [store.log.bytesThrough(lsn), lsn];
    pump.replaceState(state);
    commits.advanceTo(lsn);
    scope.logger.info({ lsn, bytes }, 'installed a snapshot from the leader');
  }

  private isDue(): boolean {
    const { store, scope } = this;
    const { state } = this.pump;
    if (scope.settings.snapshotEvery !== null)
      return state.appliedLsn - store.snapshotLsn >= scope.settings.snapshotEvery;
    const dueBytes = Math.max(minLogBytes, this.lastSnapshotBytes * logBytesPerSnapshotByte);
    return store.log.bytesThrough(state.appliedLsn) - this.coveredBytes >= dueBytes;
  }

  private take(): void {
    const copy = this.copy();
    const writer = new SnapshotWriter(this.scope, copy.header, this.scope.fail);
    const writeNext = (): void => {
      if (this.writer !== writer) return;
      const chunk = copy.next();
      // A short write is answered within the same turn, so the deferral is what lets heartbeats through.
      if (chunk !== undefined) writer.write(chunk, () => this.scope.clock.defer(writeNext));
      else if (copy.verify()) writer.finish((stored) => this.compact(stored));
    };
    this.writer = writer;
    this.coveredBytes = this.store.log.bytesThrough(copy.header.lsn);
    writeNext();
  }

  private compact(snapshot: StoredSnapshot): void {
    const { lsn, bytes } = snapshot;
    const { scope, store } = this;
    const neededAfterLsn = Math.min(this.listener.neededAfterLsn(), lsn);
    const isAffordable = store.log.bytesAfter(neededAfterLsn, lsn) <= maxRetainedShare * scope.settings.maxStateBytes;
    store.compact(snapshot, isAffordable ? neededAfterLsn : lsn);
    this.writer = undefined;
    this.lastSnapshotBytes = bytes;
    scope.logger.info({ lsn, bytes }, 'wrote a snapshot and compacted the log');
  }
}
