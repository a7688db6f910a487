import type { Cancel } from '../../ports/clock.js';
import type { EntryKind } from '../../protocol/log-entry.js';
import { refuse, type Reply } from '../../protocol/result.js';
import { isSameMember, type Member } from '../../raft/membership.js';
import type { Hello, StandbyMessage } from '../../raft/messages.js';
import type { Peer } from '../../raft/peer.js';
import { isMajority, reachedByMajority } from '../../raft/quorum.js';
import type { Applied } from '../../state/apply.js';
import { encodeEntry, type Command, type Fact } from '../../state/entries.js';
import type { DispatchContext } from '../contract.js';
import { Dispatch } from '../dispatch/dispatch.js';
import { objectionToSubmit } from '../dispatch/retention.js';
import type { Replica } from '../replica.js';
import { deposed } from '../role/handover.js';
import type { Role } from '../role/role.js';
import { Backups } from '../snapshots/backups.js';
import { Supervisor } from '../supervision.js';
import { Admission } from './admission.js';
import { MembershipChanges } from './membership-changes.js';
import { Reads } from './reads.js';
import { Standby, type Term } from './standby.js';

/** How often a busy leader appends a no-op, at which members compare digests. */
const checkpointEveryMs = 5000;

const noQuorum = refuse('no_quorum', 'the cluster cannot commit: the leader cannot reach a majority of its voters');

interface Transfer {
  readonly target: Member;
  /** The target must answer this round first: an order left waiting for a frozen member would disrupt it later. */
  readonly round: number;
  /** Appending would let other logs overtake the target's. Bounded by what workers and the scheduler keep in flight. */
  readonly heldFacts: [Fact, (() => void)?][];
  isOrdered: boolean;
}

/** All that only a leader has, for one term. */
export class Leadership implements Term {
  readonly term: number;
  readonly noopLsn: number;
  readonly supervisor: Supervisor;
  readonly admission: Admission;
  readonly membership: MembershipChanges;
  readonly backups: Backups;
  /** Present once the no-op is applied. */
  dispatch: Dispatch | undefined;
  /** By incarnation. */
  private readonly standbys = new Map<string, Standby>();
  private readonly reads: Reads;
  private transfer: Transfer | undefined;
  private checkpoint: { lsn: number; at: number };
  private cancelTick: Cancel | undefined;
  private isFlushDue = false;
  private hasEnded = false;

  constructor(
    private readonly replica: Replica,
    private readonly role: Role,
  ) {
    this.term = replica.store.term;
    this.noopLsn = replica.store.log.lastLsn + 1;
    this.checkpoint = { lsn: this.noopLsn, at: replica.ports.clock.monotonic() };
    this.supervisor = new Supervisor(role.actor, 'leadership');
    this.admission = new Admission(replica);
    this.membership = new MembershipChanges(replica, this, role.handover);
    this.backups = new Backups(replica);
    this.reads = new Reads(replica, () => this.broadcastHeartbeat());
  }

  begin(): void {
    this.replica.ports.logger.info({ term: this.term }, 'elected leader');
    this.append('noop', '{}');
    this.refreshStandbys();
    this.scheduleTick();
    this.afterApply(this.noopLsn, () => this.role.send({ type: 'noopApplied' }));
  }

  establish(): void {
    const { replica, term } = this;
    const { settings, state, store, ports } = replica;
    const context: DispatchContext = {
      term,
      clusterId: store.membership?.cluster.id ?? '',
      state,
      settings,
      clock: ports.clock,
      logger: ports.logger,
      propose: (fact, onApplied) => this.retain(fact, onApplied),
      answer: replica.answer,
      memberAddresses: () => store.members.map(({ address }) => address),
      onApplied: replica.onApplied.bind(replica),
    };
    this.dispatch = new Dispatch(context, this.supervisor.actor);
    // A learner that an earlier leader listed may only now be known to have committed.
    this.refreshStandbys();
  }

  end(): void {
    this.hasEnded = true;
    this.cancelTick?.();
    this.admission.shut(deposed);
    this.reads.refuseAll(deposed);
    this.dispatch?.stop();
    for (const standby of this.standbys.values()) standby.stop();
    this.standbys.clear();
    this.supervisor.stop();
  }

  /** WAIT mode: admit, append, register. */
  propose(command: Command, reply: Reply<Applied>): void {
    const { commits, ports } = this.replica;
    this.admission.enter((admitted) => {
      const refusal = admitted.ok ? (commits.overload() ?? objectionToSubmit(this.replica, command)) : admitted;
      if (refusal) return reply(refusal);
      commits.register(this.append('data', encodeEntry(command, ports.clock.now())), reply);
    });
  }

  read(reply: Reply): void {
    this.admission.enter((admitted) => (admitted.ok ? this.reads.add(reply) : reply(admitted)));
  }

  /** Entries appended in one turn leave in one batch, while our own disk is still writing them. */
  append(kind: EntryKind, payload: string): number {
    const { store, ports } = this.replica;
    const lsn = store.log.lastLsn + 1;
    store.append({ lsn, term: this.term, kind, payload });
    if (!this.isFlushDue) {
      this.isFlushDue = true;
      ports.clock.defer(() => {
        this.isFlushDue = false;
        for (const standby of this.standbys.values()) standby.flush();
      });
    }
    return lsn;
  }

  receive(peer: Peer, message: StandbyMessage): void {
    const standby = this.standbys.get(peer.hello.incarnation);
    if (standby?.peer !== peer) return;
    standby.receive(message);
    this.evaluate();
  }

  /** Weighs the evidence afresh: after an acknowledgement, our own sync, or a change of mode or membership. */
  evaluate(): void {
    if (this.hasEnded) return;
    const { store, commits } = this.replica;
    commits.evaluate(this.marksOfVoters(store.durableLsn, (standby) => standby.progress.ackedLsn));
    if (this.reads.areWaiting)
      this.reads.confirm(reachedByMajority(this.marksOfVoters(this.reads.round, (standby) => standby.confirmedRound)));
    this.maybeOrderTakeOver();
  }

  onModeChange(): void {
    this.evaluate();
    this.role.send({ type: 'standbysChanged' });
  }

  standbyOf(member: Member): Standby | undefined {
    return this.standbys.get(member.incarnation);
  }

  /** Whether a majority of `voters` can take new entries now. */
  hasQuorum(voters = this.replica.store.voters): boolean {
    return isMajority(voters, (voter) => this.replica.isSelf(voter) || this.standbyOf(voter)?.mode === 'streaming');
  }

  /** No majority has been heard for the longest election timeout, so another may lead by now. */
  isOutOfTouch(): boolean {
    const { store, settings } = this.replica;
    const maxSilentTicks = (2 * settings.electionTimeoutMs) / settings.heartbeatMs;
    const isHeard = (voter: Member): boolean => (this.standbyOf(voter)?.silentTicks ?? Infinity) < maxSilentTicks;
    return !isMajority(store.voters, (voter) => this.replica.isSelf(voter) || isHeard(voter));
  }

  /** Whether the removal of `controller` has committed. */
  excludes(controller: Hello): boolean {
    const { members } = this.replica.store;
    return this.membership.isSettled && !members.some((member) => isSameMember(member, controller));
  }

  /** The oldest LSN after which a connected standby still needs the log. */
  neededAfterLsn(): number {
    return Math.min(...[...this.standbys.values()].map((standby) => standby.needsAfterLsn));
  }

  /**
   * One standby for each other member. A learner gets its own only once the entry that lists it has committed, so
   * that hearing from a leader proves to a replacement that its old self is gone for good.
   */
  refreshStandbys(): void {
    const { store, commits, peers } = this.replica;
    const committed = store.configurationAt(commits.committedLsn)?.membership.members ?? [];
    const members = store.members.filter(
      (member) =>
        !this.replica.isSelf(member) && (member.voter || committed.some((listed) => isSameMember(listed, member))),
    );
    for (const [incarnation, standby] of this.standbys) {
      if (members.some((member) => isSameMember(member, standby.member))) continue;
      standby.stop();
      this.standbys.delete(incarnation);
    }
    for (const member of members) {
      const standby = this.standbyOf(member) ?? new Standby(this.replica, this, member);
      this.standbys.set(member.incarnation, standby);
      standby.member = member;
    }
    for (const standby of this.standbys.values()) standby.connect(peers.linkTo(standby.member));
    this.onModeChange();
  }

  tick(): void {
    for (const standby of this.standbys.values()) standby.tick();
    this.broadcastHeartbeat();
  }

  refuseForLackOfQuorum(): void {
    this.replica.ports.logger.warn({ term: this.term }, 'no quorum: refusing writes until a majority is back');
    this.admission.shut(noQuorum);
    this.reads.refuseAll(noQuorum);
  }

  /** What a writable leader does unasked. */
  tend(): void {
    const { store, ports } = this.replica;
    const now = ports.clock.monotonic();
    if (store.log.lastLsn > this.checkpoint.lsn && now - this.checkpoint.at >= checkpointEveryMs) {
      this.checkpoint = { lsn: this.append('noop', '{}'), at: now };
    }
    this.membership.tend();
  }

  /** The named voter, or else the one furthest along, provided that it could lead at once. */
  successor(name: string | undefined): Member | undefined {
    return [...this.standbys.values()]
      .filter(({ member, mode, wantsSnapshot }) => member.voter && mode === 'streaming' && !wantsSnapshot)
      .filter(({ member }) => name === undefined || member.name === name)
      .sort((a, b) => b.progress.ackedLsn - a.progress.ackedLsn || a.silentTicks - b.silentTicks)[0]?.member;
  }

  beginTransfer(target: Member): void {
    this.transfer = { target, round: this.reads.round + 1, heldFacts: [], isOrdered: false };
    this.reads.add(() => {});
  }

  endTransfer(): void {
    const facts = this.transfer?.heldFacts ?? [];
    this.transfer = undefined;
    for (const [fact, onApplied] of facts) this.retain(fact, onApplied);
  }

  /** RETAIN mode: appended whether or not there is a quorum, and applied whenever it commits. */
  private retain(fact: Fact, onApplied?: () => void): void {
    const { commits, ports } = this.replica;
    if (this.hasEnded) return;
    if (this.transfer) return void this.transfer.heldFacts.push([fact, onApplied]);
    const lsn = this.append('data', encodeEntry(fact, ports.clock.now()));
    commits.retained.add(lsn);
    if (onApplied) this.afterApply(lsn, onApplied);
  }

  /** Within the term, the entry at `lsn` is still ours. */
  private afterApply(lsn: number, task: () => void): void {
    this.replica.pump.whenApplied(lsn, ({ ok }) => ok && !this.hasEnded && task());
  }

  /** Once everything has committed, so that a planned change of leader leaves no request in doubt. */
  private maybeOrderTakeOver(): void {
    const { transfer, term } = this;
    const standby = transfer && this.standbyOf(transfer.target);
    if (!transfer || transfer.isOrdered || !standby || standby.confirmedRound < transfer.round) return;
    const { store, commits } = this.replica;
    if (Math.min(standby.progress.ackedLsn, commits.committedLsn) < store.log.lastLsn) return;
    transfer.isOrdered = true;
    standby.peer?.send({ type: 'takeOver', term });
  }

  private marksOfVoters(own: number, markOf: (standby: Standby) => number): number[] {
    return this.replica.store.voters.map((voter) => {
      if (this.replica.isSelf(voter)) return own;
      const standby = this.standbyOf(voter);
      return standby ? markOf(standby) : 0;
    });
  }

  broadcastHeartbeat(): void {
    for (const standby of this.standbys.values()) standby.sendHeartbeat(this.reads.round);
    this.evaluate();
  }

  private scheduleTick(): void {
    this.cancelTick = this.replica.ports.clock.after(this.replica.settings.heartbeatMs, () => {
      this.scheduleTick();
      this.role.send({ type: 'tick' });
      this.role.send({ type: 'upkeepDue' });
    });
  }
}
