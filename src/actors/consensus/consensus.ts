import type { Connection } from '../../ports/network.js';
import type { InputOf, OutputOf } from '../../protocol/operations.js';
import { refuse, succeed, type Refusal, type Reply, type Result } from '../../protocol/result.js';
import type { Status } from '../../protocol/status.js';
import type { Telemetry } from '../../protocol/telemetry.js';
import type { AppliedEntry, ConsensusSettings, PeerAddress, Ports, ReplicatedState, StateMachine } from './contract.js';
import type { Leadership } from './leader/leadership.js';
import { Lifecycle } from './lifecycle.js';
import type { Observer } from './replica.js';
import { describeReplica, nowhere, placeInLog } from './status.js';

const noLeader = refuse('no_leader', 'no leader is known: an election is under way, or no majority can be reached');
const notLeader = refuse('no_leader', 'this controller does not lead');
const recovering = refuse('not_ready', 'this controller is starting or stopping');

/** One member of a cluster that replicates a state machine. This is all that the rest of a program calls. */
export class Consensus<State extends ReplicatedState, Applied extends AppliedEntry> {
  readonly lifecycle: Lifecycle;

  /** Throws if the directory is not this member's. Whatever goes wrong after that fences it instead. */
  constructor(
    settings: ConsensusSettings,
    ports: Ports,
    machine: StateMachine<State, Applied>,
    observer: Observer<State, Applied>,
  ) {
    this.lifecycle = new Lifecycle(settings, ports, machine, observer);
  }

  private get leadership(): Leadership | undefined {
    return this.lifecycle.replica?.role?.leadership;
  }

  start(): void {
    this.lifecycle.actor.start();
  }

  /** Transfers leadership, seals the log and calls back. */
  stop(done: () => void): void {
    const { actor } = this.lifecycle;
    actor.subscribe({ complete: done, error: done });
    actor.send({ type: 'stop' });
  }

  acceptPeer(connection: Connection): void {
    const { replica, replacement, scope } = this.lifecycle;
    const host = replica?.role ? replica.peers : replacement;
    if (host) host.accept(scope.lendConnection(connection));
    else connection.close('the controller is not ready');
  }

  /**
   * Admit, append, commit, apply, and reply with what apply gave. `encode` is called only once the command has been
   * admitted, with the LSN that it would have, and can still refuse it.
   */
  propose(encode: (lsn: number) => string | Refusal, reply: Reply<Applied>): void {
    const counted: Reply<AppliedEntry> = (result) => {
      if (!result.ok && result.error.outcome === 'rejected') this.lifecycle.meters.refused(result.error.code);
      reply(result as Result<Applied>);
    };
    this.asLeader(counted, (leadership) => leadership.propose(encode, counted));
  }

  /** Succeeds once this node would admit a command, holding the call while a new leader establishes itself. */
  whenWritable(reply: Reply): void {
    this.asLeader(reply, (leadership) => leadership.admission.enter(reply));
  }

  /** Succeeds when the state may be read: linearizably on the leader or, if `stale`, on any node that is not fenced. */
  whenReadable(stale: boolean, reply: Reply): void {
    if (!stale) this.asLeader(reply, (leadership) => leadership.read(reply));
    else reply(this.lifecycle.replica?.pump.isTrusted ? succeed(undefined) : (this.fenceRefusal() ?? recovering));
  }

  /** Tells the followers what has committed now, rather than with the next heartbeat. */
  announceCommits(): void {
    this.leadership?.broadcastHeartbeat();
  }

  addMember(newcomer: PeerAddress, key: string, reply: Reply): void {
    this.asLeader(reply, ({ membership }) => membership.add(newcomer, key, reply));
  }

  removeMember(name: string, key: string, reply: Reply): void {
    this.asLeader(reply, ({ membership }) => membership.remove(name, key, reply));
  }

  /** Raises the cluster to the newest level that this node knows, and replies with that level. */
  upgrade(reply: Reply<number>): void {
    this.asLeader(reply, ({ membership }) => membership.upgrade(reply));
  }

  /** Replies with the new leader's name. */
  transferLeadership(name: string | undefined, reply: Reply<string>): void {
    this.asLeader(reply, (leadership) =>
      leadership.admission.enter((admitted) => (admitted.ok ? leadership.transferTo(name, reply) : reply(admitted))),
    );
  }

  readBackup(request: InputOf<'readBackup'>, reply: Reply<OutputOf<'readBackup'>>): void {
    this.asLeader(reply, ({ backups }) => reply(backups.read(request)));
  }

  /** Whether this node leads and has applied its no-op. */
  isLeading(): boolean {
    return this.leadership?.isEstablished === true;
  }

  /** Whether this node leads, or has applied all that its leader last reported as committed. */
  isCurrent(): boolean {
    const { replica } = this.lifecycle;
    return this.isLeading() || (replica?.pump.isTrusted === true && replica.role?.hasCaughtUp === true);
  }

  /** Where the leader is, when it is known and is another node. */
  leaderAddress(): string | undefined {
    return this.lifecycle.replica?.role?.leader?.address;
  }

  /** The smallest `--max-state` among the members. */
  maxStateBytes(): number {
    const { replica, settings } = this.lifecycle;
    return (replica?.peers ?? settings).maxStateBytes;
  }

  /** Why this node cannot do what only a ready leader can. */
  whyNotLeading(): Refusal {
    return this.fenceRefusal() ?? (this.leaderAddress() === undefined ? noLeader : notLeader);
  }

  status(): Status {
    const { settings, replica, lastPlace = nowhere, verdicts, fence, healing } = this.lifecycle;
    const isLed = this.leadership?.admission.isOpen ?? this.leaderAddress() !== undefined;
    return {
      id: settings.name,
      role: 'follower',
      leader: null,
      ...(replica ? placeInLog(replica) : lastPlace),
      pendingCommits: 0,
      recovery: { ...verdicts },
      fenced: fence,
      healed: healing,
      ready: fence === null && isLed,
      warnings: [],
      ...(replica && describeReplica(replica)),
    };
  }

  telemetry(): Omit<Telemetry, 'jobs' | 'attempts' | 'space' | 'workerFaults'> {
    const { meters, census, replica } = this.lifecycle;
    const { count = 0, oldestAgeMs = 0 } = replica?.commits.retained ?? {};
    return { ...structuredClone(meters), retainedFacts: { count, oldestAgeMs }, ...census.report() };
  }

  private asLeader(refuseWith: (refusal: Refusal) => void, act: (leadership: Leadership) => void): void {
    const { leadership } = this;
    if (leadership) act(leadership);
    else refuseWith(this.whyNotLeading());
  }

  private fenceRefusal(): Refusal | undefined {
    const { fence, settings } = this.lifecycle;
    return fence === null ? undefined : refuse('fenced', `${settings.name} is fenced: ${fence}`);
  }
}
