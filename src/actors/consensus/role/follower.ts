import assert from 'node:assert/strict';
import type { LogEntry } from '../../../protocol/log-entry.js';
import type { LeaderMessage, MessageOf } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import { joinPieces } from '../../../raft/progress.js';
import type { ApplyPump } from '../apply-pump.js';
import type { CommitEngine } from '../commit-engine.js';
import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';
import type { Snapshots } from '../snapshots/snapshots.js';
import type { SnapshotReceiver } from '../snapshots/stream.js';

/** Fewer committed entries than this wait for more, or for the next heartbeat. */
const leastApplyBatch = 256;

/** Takes in entries that follow a matching prefix: skips those held, and overwrites from the first conflict. */
export function mergeEntries(store: LogStore, commits: CommitEngine, entries: readonly LogEntry[]): void {
  for (const entry of entries) {
    if (entry.lsn <= store.log.base.lsn || store.log.holds(entry)) continue;
    if (entry.lsn <= store.log.lastLsn) {
      assert(entry.lsn > commits.committedLsn, `a leader contradicts committed entry ${entry.lsn}`);
      store.truncateFrom(entry.lsn);
      commits.truncatedFrom(entry.lsn);
    }
    store.append(entry);
  }
}

/** Following one leader, in one term, over one connection. */
export class Follower {
  leaderCommittedLsn: number | undefined;
  /** Our log is known to equal the leader's up to here. */
  private matchedLsn = 0;
  private ackedLsn = 0;
  private isAckOwed = false;
  private hasStopped = false;
  /** The pieces of a large entry that have come so far. The next append carries its last piece. */
  private pieces = '';
  private receiver: SnapshotReceiver | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly pump: ApplyPump,
    private readonly snapshots: Snapshots,
    readonly leader: Peer,
    readonly term: number,
  ) {}

  receive(message: LeaderMessage): void {
    const { term, leader } = this;
    switch (message.type) {
      case 'heartbeat':
        this.commitThrough(message.committedLsn);
        return this.showLife(message.round);
      case 'piece':
        this.pieces += message.chunk;
        return this.showLife(0);
      case 'append':
        this.append(message);
        return this.isWorthApplying(message.committedLsn) ? this.commitThrough(message.committedLsn) : undefined;
      case 'snapshotBegin':
        this.receiver?.abort();
        this.receiver = this.snapshots.receive(message, leader);
        return;
      case 'snapshotChunk':
      case 'snapshotEnd':
        if (this.receiver) return this.receiver.receive(message);
        return leader.send({ type: 'snapshotRejected', term, reason: 'its beginning was missed' });
    }
  }

  /** Takes the entries in, and acknowledges them once they are on disk. */
  append(message: MessageOf<'append'>): void {
    const whole = joinPieces(this.pieces, message);
    this.pieces = '';
    if (!whole) return this.leader.hangUp('part of an entry was missed');
    const { previous, entries } = whole;
    const { log, wal } = this.store;
    // What a snapshot covers has committed, so every leader's log agrees with it.
    if (previous.lsn >= log.base.lsn && !log.holds(previous)) {
      const hint = log.lastPossibleMatch(previous);
      return this.leader.send({ type: 'mismatch', term: this.term, previousLsn: previous.lsn, hint });
    }
    mergeEntries(this.store, this.commits, entries);
    this.matchedLsn = Math.max(this.matchedLsn, previous.lsn + entries.length, this.commits.committedLsn);
    this.isAckOwed = true;
    wal.afterSync(() => this.acknowledge());
  }

  /** If we still owe an answer, the leader would wait for it for ever. So we hang up, which makes it ask again. */
  stop(): void {
    const { scope, store } = this;
    const isInDebt = this.isAckOwed || this.matchedLsn > this.ackedLsn || this.receiver?.isOpen || this.pieces !== '';
    if (isInDebt) scope.clock.defer(() => store.term === this.term && this.leader.hangUp('the standby starts afresh'));
    this.hasStopped = true;
    this.receiver?.abort();
  }

  /** Echoing a heartbeat's `round` confirms the reads that the leader had waiting when it sent that heartbeat. */
  private showLife(round: number): void {
    this.leader.send({ type: 'alive', term: this.term, round, wantsSnapshot: !this.pump.isTrusted });
  }

  /** Applying is cheaper in batches, and only a leader's first append can answer the callers of the one that it deposed. */
  private isWorthApplying(committedLsn: number): boolean {
    return this.leaderCommittedLsn === undefined || committedLsn - this.commits.committedLsn >= leastApplyBatch;
  }

  /** Beyond the matched prefix our log may hold entries that the leader's does not. */
  private commitThrough(leaderCommittedLsn: number): void {
    this.leaderCommittedLsn = leaderCommittedLsn;
    this.commits.advanceTo(Math.min(leaderCommittedLsn, this.matchedLsn));
  }

  /** Appends that shared a sync share an acknowledgement. */
  private acknowledge(): void {
    const { store } = this;
    const lsn = Math.min(this.matchedLsn, store.durableLsn);
    if (this.hasStopped || (!this.isAckOwed && lsn <= this.ackedLsn)) return;
    this.isAckOwed = false;
    this.ackedLsn = lsn;
    this.leader.send({ type: 'appended', term: this.term, lsn });
  }
}
