import assert from 'node:assert/strict';
import type { EntryKind } from '../../../protocol/log-entry.js';
import { refuse, succeed, type Reply } from '../../../protocol/result.js';
import {
  encodeMembership,
  isSameMember,
  withKey,
  withMember,
  withoutMember,
  type Member,
  type Membership,
} from '../../../raft/membership.js';
import type { Hello } from '../../../raft/messages.js';
import { knownLevelOf } from '../../../raft/peer.js';
import type { ApplyPump } from '../apply-pump.js';
import type { CommitEngine } from '../commit-engine.js';
import type { PeerAddress } from '../contract.js';
import type { LogStore } from '../log-store.js';
import { helloFrom } from '../peers/conversation.js';
import type { Peers } from '../peers/peers.js';
import type { Scope } from '../scope.js';
import type { Admission } from './admission.js';
import type { Standbys } from './standbys.js';

const maxMembers = 9;
const newcomerPollMs = 25;
const newcomerTimeoutMs = 2000;

const busy = refuse('not_ready', 'another membership change has not committed yet');
const done = succeed(undefined);

/** The leadership, as far as it is used here. */
interface Leader {
  readonly noopLsn: number;
  readonly admission: Admission;
  readonly standbys: Standbys;
  append(kind: EntryKind, payload: string): number;
  afterApply(lsn: number, task: () => void): void;
  transferTo(name: string | undefined, reply: Reply<string>): void;
}

/**
 * Changes the membership and the level, one change at a time. Each adds or removes at most one voter, so the old and
 * new majorities overlap.
 */
export class MembershipChanges {
  /** The level of the last upgrade that we appended. A newcomer must know it even before that entry is applied. */
  private proposedLevel = 0;

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly pump: ApplyPump,
    private readonly peers: Peers,
    private readonly leadership: Leader,
  ) {}

  /** The present membership has committed, and so has an entry of this term. */
  get isSettled(): boolean {
    const { commits, store } = this;
    return commits.committedLsn >= Math.max(store.membershipLsn, this.leadership.noopLsn);
  }

  /** Replies once the newcomer is a learner. It becomes a voter by itself when it has caught up. */
  add(newcomer: PeerAddress, given: string, reply: Reply): void {
    const key = `add ${newcomer.name} ${given}`;
    this.whenSettled(key, reply, () => {
      const objection = this.objectionToAdding(newcomer);
      if (objection !== undefined) return reply(refuse('conflict', objection));
      this.reach(newcomer, (reached) => {
        if (!reached.ok) return reply(reached);
        this.whenSettled(key, reply, (membership) => {
          const late = this.objectionToAdding(newcomer) ?? this.objectionToRelease(reached.value);
          if (late !== undefined) return reply(refuse('conflict', late));
          this.request(
            withMember(membership, { ...newcomer, incarnation: reached.value.incarnation, voter: false }),
            key,
            reply,
          );
        });
      });
    });
  }

  remove(name: string, given: string, reply: Reply): void {
    const key = `remove ${name} ${given}`;
    this.whenSettled(key, reply, (membership) => {
      if (!membership.members.some((member) => member.name === name)) {
        return reply(refuse('not_found', `${name} is not a member of this cluster`));
      }
      const next = withoutMember(membership, name);
      if (!this.leadership.standbys.hasQuorum(next.members.filter((member) => member.voter))) {
        return reply(refuse('conflict', `without ${name}, no majority of the voters would be connected`));
      }
      if (name !== this.scope.settings.name) return this.request(next, key, reply);
      // A leader is always one of its own voters: it hands over, and the retry removes it.
      this.leadership.transferTo(undefined, (result) =>
        reply(result.ok ? refuse('no_leader', `${name} has handed over to ${result.value}; ask again`) : result),
      );
    });
  }

  /** Raises the level to the newest that we know, once every member, voter or not, has shown that it knows it too. */
  upgrade(reply: Reply<number>): void {
    const { scope, store, peers, commits } = this;
    const level = scope.settings.knownLevel;
    const answer: Reply<unknown> = (result) => reply(result.ok ? succeed(level) : result);
    this.whenSettled('upgrade', answer, () => {
      if (this.pump.state.level >= level) return answer(done);
      const obstacles = store.members.flatMap((member) => {
        const known = peers.levelKnownTo(member);
        if (known === undefined) return `${member.name} is not connected`;
        return known < level ? `${member.name} is too old, and knows only level ${known}` : [];
      });
      const refusal =
        obstacles.length > 0
          ? refuse('conflict', `every member must know level ${level}, but ${obstacles.join(', and ')}`)
          : commits.overload();
      if (refusal) return reply(refusal);
      this.proposedLevel = level;
      commits.register(this.leadership.append('data', this.pump.machine.upgrade(level, peers.time.now())), answer);
    });
  }

  /** Promotes learners, replaces members that have lost their disk, and follows those that have moved. */
  tend(): void {
    const { scope, store } = this;
    if (!this.isSettled || !store.membership) return;
    for (const member of store.members) {
      const successor = this.replacement(member) ?? this.promotion(member) ?? this.relocation(member);
      if (!successor) continue;
      scope.logger.info({ from: member, to: successor }, 'changing a member');
      this.change(withMember(store.membership, successor));
      return;
    }
  }

  private promotion(member: Member): Member | undefined {
    const standby = this.leadership.standbys.of(member);
    return !member.voter && standby?.mode === 'streaming' ? { ...member, voter: true } : undefined;
  }

  private replacement(member: Member): Member | undefined {
    const { peers } = this;
    const hello = peers.answering(member)?.hello;
    if (!hello || isSameMember(hello, member) || peers.callerHello(member)) return undefined;
    if (this.objectionToRelease(hello) !== undefined) return undefined;
    return { ...member, incarnation: hello.incarnation, voter: false };
  }

  private relocation(member: Member): Member | undefined {
    const { scope, peers } = this;
    if (peers.linkTo(member)) return undefined;
    const address = this.store.isSelf(member) ? scope.settings.address : peers.callerHello(member)?.address;
    return address === undefined || address === member.address ? undefined : { ...member, address };
  }

  private objectionToRelease(hello: Hello): string | undefined {
    const [known, level] = [knownLevelOf(hello), Math.max(this.pump.state.level, this.proposedLevel)];
    return known < level
      ? `${hello.name} knows only level ${known}, and this cluster is at level ${level}; upgrade it first`
      : undefined;
  }

  private objectionToAdding({ name, address }: PeerAddress): string | undefined {
    const { scope, store, peers } = this;
    const clash = store.members.find((member) => member.name === name || member.address === address);
    if (clash) return `${clash.name} at ${clash.address} is a member already`;
    if (store.members.length >= maxMembers) return `a cluster has at most ${maxMembers} members`;
    const hellos = [
      helloFrom(scope.settings, store.identity.incarnation, null, null),
      ...store.members.map((member) => peers.linkTo(member)?.hello),
    ];
    const loner = hellos.find((hello) => hello?.cofounders.length === 1);
    if (!loner) return undefined;
    return `${loner.name} runs with neither --join nor several --peers, so with an empty disk it would found a second cluster; restart it with --join ${address} first`;
  }

  /** A member is listed by its incarnation, which only the newcomer itself can tell us. */
  private reach(newcomer: PeerAddress, reply: Reply<Hello>): void {
    const { scope, peers } = this;
    const endInvitation = peers.invite(newcomer);
    const poll = (remainingMs: number): void => {
      const hello = peers.answering(newcomer)?.hello;
      const refusal = peers.refusalAt(newcomer);
      if (!hello && refusal === undefined && remainingMs > 0) {
        // On the lasting clock, so that the requester is answered even if this log is closed meanwhile.
        return void this.scope.lasting.clock.after(newcomerPollMs, () => poll(remainingMs - newcomerPollMs));
      }
      const silence = `${newcomer.name} does not answer at ${newcomer.address}; start it with --join first`;
      scope.answer(reply, hello ? succeed(hello) : refuse('conflict', refusal ?? silence));
      scope.clock.defer(endInvitation);
    };
    poll(newcomerTimeoutMs);
  }

  private whenSettled(key: string, reply: Reply, next: (membership: Membership) => void): void {
    this.leadership.admission.enter((admitted) => {
      if (!admitted.ok) return reply(admitted);
      if (!this.isSettled) return reply(busy);
      const { membership } = this.store;
      assert(membership, 'a leader has no cluster');
      if (membership.keys.includes(key)) reply(done);
      else next(membership);
    });
  }

  private request(membership: Membership, key: string, reply: Reply): void {
    const { commits } = this;
    const overload = commits.overload();
    if (overload) return reply(overload);
    commits.register(this.change(withKey(membership, key)), (result) => reply(result.ok ? done : result));
  }

  private change(membership: Membership): number {
    const { leadership } = this;
    const lsn = leadership.append('membership', encodeMembership(membership));
    leadership.afterApply(lsn, () => leadership.standbys.refresh());
    return lsn;
  }
}
