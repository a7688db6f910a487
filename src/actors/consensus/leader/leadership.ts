import type { Actor } from 'xstate';
import { roleChart } from '../../../machines/role.js';
import type { Cancel } from '../../../ports/clock.js';
import type { EntryKind } from '../../../protocol/log-entry.js';
import { refuse, type Refusal, type Reply } from '../../../protocol/result.js';
import { isSameMember, type Member } from '../../../raft/membership.js';
import type { Hello, StandbyMessage } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import { reachedByMajority } from '../../../raft/quorum.js';
import { Supervisor } from '../../supervision/supervisor.js';
import type { ApplyPump } from '../apply-pump.js';
import type { CommitEngine } from '../commit-engine.js';
import type { AppliedEntry } from '../contract.js';
import type { LogStore } from '../log-store.js';
import type { Peers } from '../peers/peers.js';
import type { Scope } from '../scope.js';
import { Backups } from '../snapshots/backups.js';
import type { Snapshots } from '../snapshots/snapshots.js';
import { Admission } from './admission.js';
import { MembershipChanges } from './membership-changes.js';
import { Reads } from './reads.js';
import type { Replication } from './standby.js';
import { Standbys } from './standbys.js';
import { deposed, type Transfer } from './transfer.js';

/** How often a busy leader appends a no-op, at which members compare digests. */
const checkpointEveryMs = 5000;

const noQuorum = refuse('no_quorum', 'the cluster cannot commit: the leader cannot reach a majority of its voters');

/** A transfer of leadership in progress. The leader sends `takeOver` once the target has caught up. */
interface Transferring {
  readonly target: Member;
  /**
   * The target must answer this heartbeat round before it is sent `takeOver`. A frozen member would otherwise read that
   * message late, and start a needless election.
   */
  readonly round: number;
  /** Facts held back, since appending them could put other logs ahead of the target's. Callers bound their number. */
  readonly heldFacts: Parameters<Leadership['retain']>[];
  isOrdered: boolean;
}

/** All that only a leader has, for one term. */
export class Leadership implements Replication {
  readonly term: number;
  readonly noopLsn: number;
  readonly supervisor: Supervisor;
  readonly standbys: Standbys;
  readonly admission: Admission;
  readonly membership: MembershipChanges;
  readonly backups: Backups;
  private readonly reads: Reads;
  private transferring: Transferring | undefined;
  private checkpoint: { lsn: number; at: number };
  private stopLeading: Cancel | undefined;
  private cancelTick: Cancel | undefined;
  private isFlushDue = false;
  private hasEnded = false;

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly pump: ApplyPump,
    peers: Peers,
    snapshots: Snapshots,
    private readonly role: Actor<typeof roleChart>,
    private readonly transfer: Transfer,
  ) {
    this.term = store.term;
    this.noopLsn = store.log.lastLsn + 1;
    this.checkpoint = { lsn: this.noopLsn, at: scope.clock.monotonic() };
    this.supervisor = new Supervisor(role, 'leadership');
    this.standbys = new Standbys(scope, store, commits, peers, snapshots, this);
    this.admission = new Admission(scope, commits);
    this.membership = new MembershipChanges(scope, store, commits, pump, peers, this);
    this.backups = new Backups(scope, snapshots);
    this.reads = new Reads(scope, commits, pump, () => this.broadcastHeartbeat());
  }

  /** Its no-op has been applied, so its state holds all that ever committed. */
  get isEstablished(): boolean {
    return this.stopLeading !== undefined;
  }

  begin(): void {
    this.scope.logger.info({ term: this.term }, 'elected leader');
    this.append('noop', '{}');
    this.standbys.refresh();
    this.scheduleTick();
    this.afterApply(this.noopLsn, () => this.role.send({ type: 'noopApplied' }));
  }

  establish(lead: (leadership: Leadership) => Cancel): void {
    this.stopLeading = lead(this);
    // A learner that an earlier leader listed may only now be known to have committed.
    this.standbys.refresh();
  }

  end(): void {
    this.hasEnded = true;
    this.cancelTick?.();
    this.admission.shut(deposed);
    this.reads.refuseAll(deposed);
    this.stopLeading?.();
    this.standbys.stop();
    this.supervisor.stop();
  }

  /** A command: admit, append, register. `encode` gives the payload for that LSN, or a refusal. */
  propose(encode: (lsn: number) => string | Refusal, reply: Reply<AppliedEntry>): void {
    const { store, commits } = this;
    this.admission.enter((admitted) => {
      const payload = admitted.ok ? (commits.overload() ?? encode(store.log.lastLsn + 1)) : admitted;
      if (typeof payload === 'string') commits.register(this.append('data', payload), reply);
      else reply(payload);
    });
  }

  /** A fact: appended whether or not there is a quorum, and applied whenever it commits. */
  retain(payload: string, onApplied?: () => void): void {
    if (this.hasEnded) return;
    if (this.transferring) return void this.transferring.heldFacts.push([payload, onApplied]);
    const lsn = this.append('data', payload);
    this.commits.retained.add(lsn);
    if (onApplied) this.afterApply(lsn, onApplied);
  }

  read(reply: Reply): void {
    this.admission.enter((admitted) => (admitted.ok ? this.reads.add(reply) : reply(admitted)));
  }

  /** Entries appended in one turn leave in one batch, while our own disk is still writing them. */
  append(kind: EntryKind, payload: string): number {
    const { scope, store } = this;
    const lsn = store.log.lastLsn + 1;
    store.append({ lsn, term: this.term, kind, payload });
    if (!this.isFlushDue) {
      this.isFlushDue = true;
      scope.clock.defer(() => {
        this.isFlushDue = false;
        for (const standby of this.standbys) standby.flush();
      });
    }
    return lsn;
  }

  /** Runs `task` once `lsn` is applied, unless the term ends first: another leader's entry may then be at `lsn`. */
  afterApply(lsn: number, task: () => void): void {
    this.pump.whenApplied(lsn, ({ ok }) => ok && !this.hasEnded && task());
  }

  receive(peer: Peer, message: StandbyMessage): void {
    const standby = this.standbys.of(peer.hello);
    if (standby?.peer !== peer) return;
    standby.receive(message);
    this.evaluate();
  }

  /** Commits entries and confirms reads. Called after an acknowledgement, our own sync, or a change of standbys. */
  evaluate(): void {
    if (this.hasEnded) return;
    const { store, commits, standbys, reads } = this;
    commits.evaluate(standbys.marksOfVoters(store.durableLsn, (standby) => standby.progress.ackedLsn));
    if (reads.areWaiting)
      reads.confirm(reachedByMajority(standbys.marksOfVoters(reads.round, (standby) => standby.confirmedRound)));
    this.maybeOrderTakeOver();
  }

  onModeChange(): void {
    this.evaluate();
    this.role.send({ type: 'standbysChanged' });
  }

  /** Whether the removal of `controller` has committed. */
  excludes(controller: Hello): boolean {
    return this.membership.isSettled && !this.store.members.some((member) => isSameMember(member, controller));
  }

  tick(): void {
    for (const standby of this.standbys) standby.tick();
    this.broadcastHeartbeat();
  }

  broadcastHeartbeat(): void {
    for (const standby of this.standbys) standby.sendHeartbeat(this.reads.round);
    this.evaluate();
  }

  refuseForLackOfQuorum(): void {
    this.scope.logger.warn({ term: this.term }, 'no quorum: refusing writes until a majority is back');
    this.admission.shut(noQuorum);
    this.reads.refuseAll(noQuorum);
  }

  /** What a writable leader does on each tick of its own accord. */
  tend(): void {
    const now = this.scope.clock.monotonic();
    if (this.store.log.lastLsn > this.checkpoint.lsn && now - this.checkpoint.at >= checkpointEveryMs) {
      this.checkpoint = { lsn: this.append('noop', '{}'), at: now };
    }
    this.membership.tend();
  }

  /** Replies with the new leader's name. */
  transferTo(name: string | undefined, reply: Reply<string>): void {
    this.transfer.begin(this.standbys, name, reply);
  }

  beginTransfer(): void {
    this.transferring = { target: this.transfer.target, round: this.reads.round + 1, heldFacts: [], isOrdered: false };
    this.reads.add(() => {});
  }

  endTransfer(): void {
    const facts = this.transferring?.heldFacts ?? [];
    this.transferring = undefined;
    for (const fact of facts) this.retain(...fact);
  }

  /** Sends `takeOver` only when the whole log has committed, so that a planned transfer leaves no request in doubt. */
  private maybeOrderTakeOver(): void {
    const { store, commits, transferring } = this;
    const standby = transferring && this.standbys.of(transferring.target);
    if (!standby || transferring.isOrdered || standby.confirmedRound < transferring.round) return;
    if (Math.min(standby.progress.ackedLsn, commits.committedLsn) < store.log.lastLsn) return;
    transferring.isOrdered = true;
    standby.peer?.send({ type: 'takeOver', term: store.term });
  }

  private scheduleTick(): void {
    this.cancelTick = this.scope.clock.after(this.scope.settings.heartbeatMs, () => {
      this.scheduleTick();
      this.role.send({ type: 'tick' });
      this.role.send({ type: 'tendDue' });
    });
  }
}
