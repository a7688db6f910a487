import assert from 'node:assert/strict';
import { assertEvent, type Actor } from 'xstate';
import { implement } from '../../../machines/implement.js';
import { roleChart, type RoleEvent } from '../../../machines/role.js';
import type { Cancel } from '../../../ports/clock.js';
import { isSameMember } from '../../../raft/membership.js';
import type { Hello, LeaderMessage, Message, MessageOf } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import { stopChild, type Supervisor } from '../../supervision/supervisor.js';
import type { ApplyPump } from '../apply-pump.js';
import type { CommitEngine } from '../commit-engine.js';
import { Leadership } from '../leader/leadership.js';
import { Transfer } from '../leader/transfer.js';
import type { LogStore } from '../log-store.js';
import type { Peers } from '../peers/peers.js';
import type { Scope } from '../scope.js';
import type { Snapshots } from '../snapshots/snapshots.js';
import { ElectionTiming } from './election-timing.js';
import { Election } from './election.js';
import { Follower } from './follower.js';

/** Under a stream of appends, a follower renews its election timer and applies this often. */
const routineMs = 20;

const voteRequests = ['preVoteRequest', 'voteRequest'] as const;
const grants = ['preVoteGranted', 'voteGranted'] as const;

/** Runs the role chart: turns peers' messages into its events, and gives its guards and actions their code. */
export class Role {
  readonly actor: Actor<typeof roleChart>;
  readonly transfer: Transfer;
  leadership: Leadership | undefined;
  /** The other controller that we follow, while we are sure of it. */
  leader: Hello | undefined;
  /** A leader has told us that the cluster no longer lists us. */
  isRemoved = false;
  private follower: Follower | undefined;
  private heardAt = -Infinity;
  private readonly election: Election;
  private readonly timing: ElectionTiming;

  /** `lead` is called when this node, as leader, has applied its no-op. Its result is called when the term ends. */
  constructor(
    private readonly scope: Scope,
    supervisor: Supervisor,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly pump: ApplyPump,
    private readonly peers: Peers,
    private readonly snapshots: Snapshots,
    private readonly lead: (leadership: Leadership) => Cancel,
  ) {
    this.election = new Election(store, commits, peers);
    this.timing = new ElectionTiming(scope, store);
    this.actor = supervisor.spawn(this.logic(), 'role', scope.fail);
    this.transfer = new Transfer(scope, this.actor);
  }

  get isDiskStalled(): boolean {
    return this.store.wal.busyForMs() > this.scope.settings.diskStallMs;
  }

  /** It follows a leader, and has applied all that this leader had committed a moment ago. */
  get hasCaughtUp(): boolean {
    return this.leader !== undefined && this.pump.state.appliedLsn >= (this.follower?.leaderCommittedLsn ?? Infinity);
  }

  send(event: RoleEvent): void {
    this.actor.send(event);
  }

  receive(peer: Peer, message: Message): void {
    const { term } = this.store;
    switch (message.type) {
      case 'hello':
      case 'digest':
      case 'clockAsked':
      case 'clockTold':
        return;
      case 'append':
        if (this.isRoutine(peer, message)) return this.follower?.append(message);
        return this.send({ type: 'fromLeader', term: message.term, message, peer });
      case 'heartbeat':
      case 'piece':
      case 'snapshotBegin':
      case 'snapshotChunk':
      case 'snapshotEnd':
        return this.send({ type: 'fromLeader', term: message.term, message, peer });
      case 'voteRequest':
        if (this.leadership?.excludes(peer.hello)) return peer.send({ type: 'notMember' });
        return this.send({
          type: message.ballot === 'preVote' ? 'preVoteRequest' : 'voteRequest',
          term: message.term,
          message,
          peer,
        });
      case 'voteGranted':
        if (message.term !== (message.preVote ? term + 1 : term)) return;
        return this.send({
          type: message.preVote ? 'preVoteGranted' : 'voteGranted',
          incarnation: peer.hello.incarnation,
        });
      case 'notMember':
        return this.noteRemoval(peer);
      case 'takeOver':
        return message.term === term ? this.send({ type: 'takeOver' }) : undefined;
      case 'offer':
        return message.term <= term ? this.send({ type: 'offer', message }) : undefined;
      case 'staleTerm':
        return message.term > term ? this.send({ type: 'newerTerm', term: message.term }) : undefined;
      default:
        return message.term === term ? this.leadership?.receive(peer, message) : undefined;
    }
  }

  callerLeft(peer: Peer): void {
    if (peer !== this.follower?.leader) return;
    this.stopFollowing();
    this.send({ type: 'leaderDisconnected' });
  }

  /** Stopping an actor runs no exit action, so what its states hold is ended here. */
  stop(): void {
    stopChild(this.actor);
    this.endLeadership();
    this.stopFollowing();
    this.transfer.abandon();
    this.commits.resolveAll('demotion');
  }

  private logic(): typeof roleChart {
    const { scope, store, commits, pump, peers, snapshots, election, timing } = this;
    let lostLeader: string | undefined;
    const termOf = (event: RoleEvent): number => ('term' in event ? event.term : store.term);
    const countOwn = (type: (typeof grants)[number]) => (): void =>
      this.send({ type, incarnation: store.identity.incarnation });
    const isUninvited = ({ event }: { event: RoleEvent }): boolean =>
      event.type !== 'voteRequest' || event.message.ballot !== 'invited';

    return implement(roleChart, {
      delays: {
        electionTimeout: scope.settings.electionTimeoutMs,
        patience: () => timing.patience(),
        stagger: () => timing.stagger(),
        jitter: () => timing.jitter(),
        preVoteTimeout: () => timing.preVoteTimeout(),
        ballotTimeout: () => timing.ballotTimeout(),
      },
      guards: {
        isStaleTerm: ({ event }) => termOf(event) < store.term,
        isNewerTerm: ({ event }) => termOf(event) > store.term,
        isUninvited,
        deservesVote: ({ event }) => {
          assertEvent(event, voteRequests);
          return election.deservesVote(event.message, event.peer);
        },
        completesMajority: ({ event }) => {
          assertEvent(event, grants);
          return election.completesMajority(event.incarnation);
        },
        mayStand: () => this.mayStand(),
        challengesQuorum: (step) => isUninvited(step) && this.leading().standbys.hasQuorum(),
        isDiskStalled: () => this.isDiskStalled,
        isOutOfTouch: () => this.leading().standbys.areOutOfTouch(),
        hasQuorum: () => this.leading().standbys.hasQuorum(),
        lacksQuorum: () => !this.leading().standbys.hasQuorum(),
      },
      actions: {
        adoptTerm: ({ event }) => this.adoptTerm(termOf(event)),
        refuseStaleTerm: ({ event }) => {
          assertEvent(event, 'fromLeader');
          event.peer.send({ type: 'staleTerm', term: store.term });
        },
        followSender: ({ event }) => {
          assertEvent(event, 'fromLeader');
          this.follow(event.peer, event.message);
        },
        forgetLeader: () => {
          lostLeader = this.leader?.name;
          this.leader = undefined;
        },
        resolveAsDemoted: () => commits.resolveAll('demotion'),
        beginHurry: () => timing.beginHurry(lostLeader),
        grantVote: ({ event }) => {
          assertEvent(event, voteRequests);
          election.grant(event.message, event.peer);
        },
        denyVote: ({ event }) => {
          assertEvent(event, voteRequests);
          election.deny(event.message, event.peer, this.mayStand());
        },
        solicitPreVotes: () => election.solicitPreVotes(countOwn('preVoteGranted')),
        solicitVotes: ({ event }) => {
          this.stopFollowing();
          election.solicitVotes(event.type === 'takeOver' ? 'invited' : 'vote', countOwn('voteGranted'));
        },
        countVote: ({ event }) => {
          assertEvent(event, grants);
          election.count(event.incarnation);
        },
        seekOffers: () => pump.isTrusted && election.seekOffers(),
        acceptOffer: ({ event }) => {
          assertEvent(event, 'offer');
          this.stopFollowing();
          election.acceptOffer(event.message);
        },

        beginLeadership: () => {
          timing.settle();
          this.leadership = new Leadership(scope, store, commits, pump, peers, snapshots, this.actor, this.transfer);
          this.leadership.begin();
        },
        endLeadership: () => this.endLeadership(),
        sendHeartbeats: () => this.leading().tick(),
        reportStepDown: () => {
          const cause = this.isDiskStalled ? 'its disk has stalled' : 'it cannot hear a majority';
          this.scope.logger.warn({ term: store.term }, `the leader is stepping down: ${cause}`);
        },
        establishLeadership: () => this.leading().establish(this.lead),
        admitRequests: () => this.leading().admission.open(),
        holdRequests: () => this.leading().admission.hold(),
        refuseRequests: () => this.leading().refuseForLackOfQuorum(),
        resolveAsQuorumLost: () => commits.resolveAll('quorumLost'),
        tendCluster: () => this.leading().tend(),
        beginTransfer: () => this.leading().beginTransfer(),
        endTransfer: () => this.leading().endTransfer(),
      },
    });
  }

  /** The chart has just heard from this leader, so one more append can bypass it. */
  private isRoutine(peer: Peer, { term }: MessageOf<'append'>): boolean {
    const isFollowed = this.leader !== undefined && this.follower?.leader === peer && this.follower.term === term;
    return isFollowed && this.scope.clock.monotonic() - this.heardAt < routineMs;
  }

  private mayStand(): boolean {
    return this.store.self?.voter === true && this.pump.isTrusted && !this.isDiskStalled && !this.isRemoved;
  }

  private leading(): Leadership {
    assert(this.leadership, 'a leader acted outside its term');
    return this.leadership;
  }

  private adoptTerm(term: number): void {
    const { store } = this;
    if (term <= store.term) return;
    this.stopFollowing();
    store.saveVote({ term, votedFor: null });
  }

  private follow(peer: Peer, message: LeaderMessage): void {
    const { term } = message;
    if (this.follower?.leader !== peer) {
      assert(!this.follower || isSameMember(this.follower.leader.hello, peer.hello), `term ${term} has two leaders`);
      this.stopFollowing();
      this.follower = new Follower(this.scope, this.store, this.commits, this.pump, this.snapshots, peer, term);
      this.isRemoved = false;
      this.scope.logger.info({ term, leader: peer.hello.name }, 'following a leader');
      this.transfer.leaderIs(peer.hello.name);
    }
    this.leader = peer.hello;
    this.heardAt = this.scope.clock.monotonic();
    this.timing.settle();
    this.follower.receive(message);
  }

  private stopFollowing(): void {
    this.follower?.stop();
    this.follower = undefined;
  }

  private endLeadership(): void {
    this.leadership?.end();
    this.leadership = undefined;
  }

  private noteRemoval(leader: Peer): void {
    if (this.isRemoved || this.leader || this.leadership) return;
    this.isRemoved = true;
    this.scope.logger.warn({ leader: leader.hello.name }, 'this controller has been removed from the cluster');
  }
}
