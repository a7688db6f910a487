import { assertEvent, type Actor } from 'xstate';
import { implement } from '../../../machines/implement.js';
import { standbyChart } from '../../../machines/standby.js';
import type { MemberStatus } from '../../../protocol/status.js';
import type { Member } from '../../../raft/membership.js';
import type { StandbyMessage } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import { inPieces, maxBytesInFlight, Progress, type Batch } from '../../../raft/progress.js';
import { stopChild, type Supervisor } from '../../supervision/supervisor.js';
import type { CommitEngine } from '../commit-engine.js';
import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';
import type { Snapshots } from '../snapshots/snapshots.js';
import { SnapshotSender } from '../snapshots/stream.js';

const snapshotRetryMs = 1000;
const farBehindBytes = 2 * maxBytesInFlight;

type Mode = Exclude<MemberStatus['mode'], 'leader' | null>;

/** What all the standbys of one term share. */
export interface Replication {
  readonly term: number;
  readonly noopLsn: number;
  readonly supervisor: Supervisor;
  onModeChange(): void;
}

/** Replication to one member, for one term. */
export class Standby {
  readonly progress: Progress;
  mode: Mode = 'disconnected';
  /** Heartbeats since the member last spoke. Counted, not timed, so that our own stall is not blamed on it. */
  silentTicks = 0;
  confirmedRound = 0;
  wantsSnapshot = false;
  peer: Peer | undefined;
  private readonly actor: Actor<typeof standbyChart>;
  private sender: SnapshotSender | undefined;
  private catchUpLsn = 0;
  /** Heartbeats in a row during which the member had entries to acknowledge and acknowledged none. */
  private owingTicks = 0;

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly snapshots: Snapshots,
    private readonly leader: Replication,
    public member: Member,
  ) {
    this.progress = new Progress(leader.noopLsn - 1);
    this.actor = leader.supervisor.spawn(this.logic(), `standby ${member.name}`, scope.fail);
    this.actor.subscribe({
      next: (snapshot) => {
        const mode = snapshot.matches('streaming')
          ? 'streaming'
          : snapshot.matches('catchingUp')
            ? 'catchingUp'
            : 'disconnected';
        if (mode === this.mode) return;
        this.mode = mode;
        leader.onModeChange();
      },
      error: () => {},
    });
    this.actor.start();
  }

  /** The log must be kept from after here for this standby to catch up without another snapshot. */
  get needsAfterLsn(): number {
    return this.peer ? (this.sender?.lsn ?? this.progress.sentLsn) : Infinity;
  }

  connect(peer: Peer | undefined): void {
    if (peer === this.peer) return;
    this.peer = peer;
    this.actor.send({ type: peer ? 'linkOpened' : 'linkClosed' });
  }

  receive(message: StandbyMessage): void {
    this.silentTicks = 0;
    if (message.type === 'alive') {
      this.confirmedRound = Math.max(this.confirmedRound, message.round);
      this.wantsSnapshot = message.wantsSnapshot;
    }
    if (message.type === 'appended' || message.type === 'snapshotInstalled') {
      this.owingTicks = 0;
      this.progress.acknowledge(message.lsn);
    }
    // An acknowledgement from a streaming standby that has been sent everything can bypass the chart.
    const isRoutine =
      message.type === 'appended' && this.mode === 'streaming' && this.progress.sentLsn === this.store.log.lastLsn;
    if (!isRoutine) this.actor.send(message);
  }

  tick(): void {
    this.silentTicks++;
    this.owingTicks = this.progress.sentLsn > this.progress.ackedLsn ? this.owingTicks + 1 : 0;
    this.actor.send({ type: 'tick' });
  }

  sendHeartbeat(round: number): void {
    this.peer?.send({
      type: 'heartbeat',
      term: this.leader.term,
      committedLsn: this.commits.committedLsn,
      round,
    });
  }

  /** Sends the newly appended entries, if the chart is in a state that takes them. */
  flush(): void {
    if (this.actor.getSnapshot().hasTag('receivesEntries')) this.sendEntries();
  }

  stop(): void {
    this.sender?.abort();
    stopChild(this.actor);
  }

  private logic(): typeof standbyChart {
    const { scope, store, commits, snapshots, progress, leader } = this;
    return implement(standbyChart, {
      delays: { snapshotRetry: snapshotRetryMs },
      guards: {
        answersProbe: ({ event }) => event.type === 'mismatch' && event.previousLsn === progress.sentLsn,
        isCurrent: () => progress.ackedLsn >= this.catchUpLsn && progress.sentLsn >= commits.committedLsn,
        isSilent: () => this.silentTicks * scope.settings.heartbeatMs > scope.settings.electionTimeoutMs,
        isStalled: () => this.owingTicks * scope.settings.heartbeatMs > scope.settings.diskStallMs,
        isFarBehind: () => store.log.bytesAfter(progress.sentLsn, commits.committedLsn) > farBehindBytes,
        wantsSnapshot: () => this.wantsSnapshot,
      },
      actions: {
        // A first probe carries the no-op, so that an up-to-date standby commits it in one round trip.
        guessMatch: () => progress.rewindTo(Math.max(progress.ackedLsn, leader.noopLsn - 1, store.log.base.lsn)),
        backOff: ({ event }) => {
          assertEvent(event, 'mismatch');
          progress.rewindTo(Math.min(store.log.lastPossibleMatch(event.hint).lsn, event.previousLsn - 1));
        },
        resumeFromAck: () => progress.rewindTo(progress.ackedLsn),
        sendProbe: () => this.withLog(() => this.send(progress.peekBatch(store.log))),
        aimAtCommitted: () => (this.catchUpLsn = commits.committedLsn),
        sendEntries: () => this.sendEntries(),
        beginSnapshot: () =>
          (this.sender = new SnapshotSender(scope.clock, snapshots.copy(), leader.term, (message) =>
            this.peer?.send(message),
          )),
        sendChunks: () => this.sender?.chunkStored(),
        endSnapshot: () => {
          this.sender?.abort();
          this.sender = undefined;
        },
        reportRejection: ({ event }) => {
          assertEvent(event, 'snapshotRejected');
          scope.logger.warn({ member: this.member.name }, `a standby rejected a snapshot: ${event.reason}`);
        },
      },
    });
  }

  private sendEntries(): void {
    const { log } = this.store;
    this.withLog(() => {
      for (let batch = this.progress.takeBatch(log); batch; batch = this.progress.takeBatch(log)) this.send(batch);
    });
  }

  private withLog(send: () => void): void {
    if (this.progress.sentLsn >= this.store.log.base.lsn) send();
    else this.actor.send({ type: 'compactedPast' });
  }

  private send(batch: Batch): void {
    const { committedLsn } = this.commits;
    for (const message of inPieces({ type: 'append', term: this.leader.term, committedLsn, ...batch }))
      this.peer?.send(message);
  }
}
