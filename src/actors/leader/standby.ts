import { assertEvent, type Actor } from 'xstate';
import { implement } from '../../machines/implement.js';
import { standbyChart } from '../../machines/standby.js';
import type { MemberStatus } from '../../protocol/status.js';
import type { Member } from '../../raft/membership.js';
import type { StandbyMessage } from '../../raft/messages.js';
import type { Peer } from '../../raft/peer.js';
import { inPieces } from '../../raft/pieces.js';
import { maxBytesInFlight, Progress, type Batch } from '../../raft/progress.js';
import type { Replica } from '../replica.js';
import { SnapshotSender } from '../snapshots/sender.js';
import { stopChild, type Supervisor } from '../supervision.js';

const snapshotRetryMs = 1000;
const farBehindBytes = 2 * maxBytesInFlight;

type Mode = Exclude<MemberStatus['mode'], 'leader' | null>;

export interface Term {
  readonly term: number;
  readonly noopLsn: number;
  readonly supervisor: Supervisor;
  onModeChange(): void;
}

/** Replication to one member, for one term. */
export class Standby {
  readonly progress: Progress;
  mode: Mode = 'disconnected';
  /** Heartbeats since we last heard from it. Counted rather than timed, so that our own stall is not held against it. */
  silentTicks = 0;
  confirmedRound = 0;
  wantsSnapshot = false;
  peer: Peer | undefined;
  private readonly actor: Actor<typeof standbyChart>;
  private sender: SnapshotSender | undefined;
  private catchUpLsn = 0;
  /** Heartbeats for which it has owed an acknowledgement and given none. */
  private owingTicks = 0;

  constructor(
    private readonly replica: Replica,
    private readonly leader: Term,
    public member: Member,
  ) {
    this.progress = new Progress(leader.noopLsn - 1);
    this.actor = leader.supervisor.spawn(this.logic(), `standby ${member.name}`, replica.fail);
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
    // A streaming standby that has been sent everything leaves the chart nothing to decide.
    const isRoutine =
      message.type === 'appended' &&
      this.mode === 'streaming' &&
      this.progress.sentLsn === this.replica.store.log.lastLsn;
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
      committedLsn: this.replica.commits.committedLsn,
      round,
    });
  }

  /** There are new entries. */
  flush(): void {
    if (this.actor.getSnapshot().hasTag('receivesEntries')) this.sendEntries();
  }

  stop(): void {
    this.sender?.abort();
    stopChild(this.actor);
  }

  private logic(): typeof standbyChart {
    const { replica, progress, leader } = this;
    const { store, commits, settings, ports } = replica;
    return implement(standbyChart, {
      delays: { snapshotRetry: snapshotRetryMs },
      guards: {
        answersProbe: ({ event }) => event.type === 'mismatch' && event.previousLsn === progress.sentLsn,
        isCurrent: () => progress.ackedLsn >= this.catchUpLsn && progress.sentLsn >= commits.committedLsn,
        isSilent: () => this.silentTicks * settings.heartbeatMs > settings.electionTimeoutMs,
        isStalled: () => this.owingTicks * settings.heartbeatMs > settings.diskStallMs,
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
          (this.sender = new SnapshotSender(replica, leader.term, (message) => this.peer?.send(message))),
        sendChunks: () => this.sender?.chunkStored(),
        endSnapshot: () => {
          this.sender?.abort();
          this.sender = undefined;
        },
        reportRejection: ({ event }) => {
          assertEvent(event, 'snapshotRejected');
          ports.logger.warn({ member: this.member.name }, `a standby rejected a snapshot: ${event.reason}`);
        },
      },
    });
  }

  private sendEntries(): void {
    const { log } = this.replica.store;
    this.withLog(() => {
      for (let batch = this.progress.takeBatch(log); batch; batch = this.progress.takeBatch(log)) this.send(batch);
    });
  }

  private withLog(send: () => void): void {
    if (this.progress.sentLsn >= this.replica.store.log.base.lsn) send();
    else this.actor.send({ type: 'compactedPast' });
  }

  private send(batch: Batch): void {
    const { committedLsn } = this.replica.commits;
    for (const message of inPieces({ type: 'append', term: this.leader.term, committedLsn, ...batch }))
      this.peer?.send(message);
  }
}
