import assert from 'node:assert/strict';
import type { Cancel } from '../../ports/clock.js';
import type { EntryKind } from '../../protocol/log-entry.js';
import { refuse, type Refusal, type Reply } from '../../protocol/result.js';
import { isSameMember, type Member } from '../../raft/membership.js';
import type { Hello, StandbyMessage } from '../../raft/messages.js';
import type { Peer } from '../../raft/peer.js';
import { reachedByMajority } from '../../raft/quorum.js';
import type { Applied } from '../../state/apply.js';
import { encodeEntry, type Command, type Fact } from '../../state/entries.js';
import { noveltyIn } from '../../state/levels.js';
import type { DispatchContext } from '../contract.js';
import { Dispatch } from '../dispatch/dispatch.js';
import type { Replica } from '../replica.js';
import { deposed } from '../role/handover.js';
import type { Role } from '../role/role.js';
import { Backups } from '../snapshots/backups.js';
import { Supervisor } from '../supervision.js';
import { Admission } from './admission.js';
import { MembershipChanges } from './membership-changes.js';
import { Reads } from './reads.js';
import type { Term } from './standby.js';
import { Standbys } from './standbys.js';
import { Transfer } from './transfer.js';

/** How often a busy leader appends a no-op, at which members compare digests. */
const checkpointEveryMs = 5000;

const noQuorum = refuse('no_quorum', 'the cluster cannot commit: the leader cannot reach a majority of its voters');

/** All that only a leader has, for one term. */
export class Leadership implements Term {
  readonly term: number;
  readonly noopLsn: number;
  readonly supervisor: Supervisor;
  readonly standbys: Standbys;
  readonly admission: Admission;
  readonly membership: MembershipChanges;
  readonly backups: Backups;
  /** Present once the no-op is applied. */
  dispatch: Dispatch | undefined;
  private readonly reads: Reads;
  private transfer: Transfer | undefined;
  private checkpoint: { lsn: number; at: number };
  /** The steps of the cluster's time that came before this term, or that the log has been told of. */
  private steppedMs: number;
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
    this.steppedMs = replica.time.steppedMs;
    this.supervisor = new Supervisor(role.actor, 'leadership');
    this.standbys = new Standbys(replica, this);
    this.admission = new Admission(replica);
    this.membership = new MembershipChanges(replica, this, role.handover);
    this.backups = new Backups(replica);
    this.reads = new Reads(replica, () => this.broadcastHeartbeat());
  }

  begin(): void {
    this.replica.ports.logger.info({ term: this.term }, 'elected leader');
    this.append('noop', '{}');
    this.standbys.refresh();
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
      lastingClock: replica.host.ports.clock,
      time: replica.time,
      logger: ports.logger,
      propose: (fact, onApplied, at) => this.retain(fact, onApplied, at),
      maxStateBytes: () => replica.peers.maxStateBytes,
      answer: replica.answer,
      memberAddresses: () => store.members.map(({ address }) => address),
      onApplied: (listener) => replica.host.onApplied(listener),
    };
    this.dispatch = new Dispatch(context, this.supervisor.actor);
    // A learner that an earlier leader listed may only now be known to have committed.
    this.standbys.refresh();
  }

  end(): void {
    this.hasEnded = true;
    this.cancelTick?.();
    this.admission.shut(deposed);
    this.reads.refuseAll(deposed);
    this.dispatch?.stop();
    this.standbys.stop();
    this.supervisor.stop();
  }

  /** WAIT mode: admit, append, register. */
  propose(command: Command, reply: Reply<Applied>): void {
    const { commits, store } = this.replica;
    this.admission.enter((admitted) => {
      const refusal = admitted.ok ? (commits.overload() ?? this.objectionToLevel(command)) : admitted;
      if (refusal) return reply(refusal);
      const payload = encodeEntry(command, this.stamp());
      const lackOfSpace = this.dispatch?.space.admit(command, payload, store.log.lastLsn + 1);
      if (lackOfSpace) reply(lackOfSpace);
      else commits.register(this.append('data', payload), reply);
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
        for (const standby of this.standbys) standby.flush();
      });
    }
    return lsn;
  }

  receive(peer: Peer, message: StandbyMessage): void {
    const standby = this.standbys.of(peer.hello);
    if (standby?.peer !== peer) return;
    standby.receive(message);
    this.evaluate();
  }

  /** Weighs the evidence afresh: after an acknowledgement, our own sync, or a change of mode or membership. */
  evaluate(): void {
    if (this.hasEnded) return;
    const { store, commits } = this.replica;
    const { standbys, reads } = this;
    commits.evaluate(standbys.marksOfVoters(store.durableLsn, (standby) => standby.progress.ackedLsn));
    if (reads.areWaiting)
      reads.confirm(reachedByMajority(standbys.marksOfVoters(reads.round, (standby) => standby.confirmedRound)));
    this.transfer?.maybeOrderTakeOver(standbys);
  }

  onModeChange(): void {
    this.evaluate();
    this.role.send({ type: 'standbysChanged' });
  }

  /** Whether the removal of `controller` has committed. */
  excludes(controller: Hello): boolean {
    const { members } = this.replica.store;
    return this.membership.isSettled && !members.some((member) => isSameMember(member, controller));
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
    this.noteClockStep();
    this.membership.tend();
  }

  beginTransfer(target: Member): void {
    this.transfer = new Transfer(this.replica, target, this.reads.round + 1);
    this.reads.add(() => {});
  }

  endTransfer(): void {
    const facts = this.transfer?.heldFacts ?? [];
    this.transfer = undefined;
    for (const held of facts) this.retain(...held);
  }

  /** RETAIN mode: appended whether or not there is a quorum, and applied whenever it commits. */
  private retain(fact: Fact, onApplied?: () => void, at?: number): void {
    const { commits, state } = this.replica;
    if (this.hasEnded) return;
    if (noveltyIn(fact, state.level)) assert.fail(`a ${fact.type} is too new for level ${state.level}`);
    if (this.transfer) return void this.transfer.heldFacts.push([fact, onApplied, at]);
    const now = this.stamp();
    const lsn = this.append('data', encodeEntry(fact, at ?? now));
    commits.retained.add(lsn);
    if (onApplied) this.afterApply(lsn, onApplied);
  }

  private objectionToLevel(command: Command): Refusal | undefined {
    const { level } = this.replica.state;
    const novelty = noveltyIn(command, level);
    if (!novelty) return undefined;
    const gap = `${novelty.field} needs level ${novelty.level}, and this cluster is at level ${level}`;
    return refuse('conflict', `${gap}; \`xce cluster upgrade\` raises it`);
  }

  /** The time for the next entry. A step goes into the log ahead of the first entry that has taken it. */
  private stamp(): number {
    const at = this.replica.time.now();
    this.noteClockStep();
    return at;
  }

  private noteClockStep(): void {
    const { time, state, ports } = this.replica;
    const byMs = time.steppedMs - this.steppedMs;
    if (byMs === 0) return;
    this.steppedMs = time.steppedMs;
    ports.logger.warn({ byMs }, "the cluster's time has stepped");
    if (state.level >= 2) this.retain({ type: 'clockStep', byMs });
  }

  /** Within the term, the entry at `lsn` is still ours. */
  private afterApply(lsn: number, task: () => void): void {
    this.replica.pump.whenApplied(lsn, ({ ok }) => ok && !this.hasEnded && task());
  }

  private scheduleTick(): void {
    this.cancelTick = this.replica.ports.clock.after(this.replica.settings.heartbeatMs, () => {
      this.scheduleTick();
      this.role.send({ type: 'tick' });
      this.role.send({ type: 'upkeepDue' });
    });
  }
}
