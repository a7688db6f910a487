import type { Cancel } from '../../../ports/clock.js';
import type { Connection } from '../../../ports/network.js';
import { isSameMember, type Founding, type Member } from '../../../raft/membership.js';
import type { Hello, Message } from '../../../raft/messages.js';
import { knownLevelOf, type Peer } from '../../../raft/peer.js';
import { Supervisor } from '../../supervision/supervisor.js';
import type { PeerAddress } from '../contract.js';
import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';
import { compareClocksEveryMs, type ClusterTime } from './cluster-time.js';
import { Conversation, helloFrom } from './conversation.js';
import { Link } from './link.js';

/** Well above what a cluster needs; a peer that reconnects leaves its old connection behind for a while. */
export const maxCallers = 64;

/** The address given to `--join` comes without a name. */
type Target = Pick<PeerAddress, 'address'> & { readonly name: string | null };

function keyOf({ name, address }: Target): string {
  return `${name ?? ''}=${address}`;
}

export interface PeerListener {
  onMessage(peer: Peer, message: Message): void;
  /** A connection that the peer had dialled has ended. */
  onCallerLeft(peer: Peer): void;
  /** A link has opened or closed, or a peer has said hello again. */
  onChange(): void;
}

/** Every connection to another controller: a link to each one that we want, and whoever has dialled us. */
export class Peers {
  private readonly links = new Map<string, Link>();
  private readonly callers = new Set<Conversation>();
  private readonly guests = new Set<PeerAddress>();
  private readonly supervisor: Supervisor;
  /** Each peer's `--max-state`, by incarnation. Kept while a member is down, since the state must fit on its return. */
  private readonly stateLimits = new Map<string, number>();
  private readonly askedForTime = new WeakSet<Peer>();
  private cancelComparison: Cancel | undefined;
  private announced: Founding | null = null;
  private listener: PeerListener | undefined;
  private lastRefusedCaller: string | undefined;

  constructor(
    private readonly scope: Scope,
    parent: Supervisor,
    private readonly store: LogStore,
    readonly time: ClusterTime,
  ) {
    this.supervisor = new Supervisor(parent.actor, 'peers');
    this.scheduleComparison();
  }

  /** The smallest `--max-state` among this node and the members that have told us theirs. */
  get maxStateBytes(): number {
    let least = this.scope.settings.maxStateBytes;
    for (const { incarnation } of this.store.members)
      least = Math.min(least, this.stateLimits.get(incarnation) ?? Infinity);
    return least;
  }

  get warnings(): string[] {
    return [...this.links.values()].flatMap((link) => link.refusal ?? []);
  }

  /** What every connected controller last said of itself. */
  get hellos(): Hello[] {
    return [...this.links.values(), ...this.callers].flatMap(({ peer }) => peer?.hello ?? []);
  }

  /** Without a listener, nobody is dialled and messages are dropped. */
  listen(listener: PeerListener | undefined): void {
    this.listener = listener;
    this.refresh();
  }

  /** Whoever answers at the target's address under its name, of any incarnation. */
  answering(target: Target): Peer | undefined {
    return this.links.get(keyOf(target))?.peer;
  }

  refusalAt(target: Target): string | undefined {
    return this.links.get(keyOf(target))?.refusal;
  }

  linkTo(member: Member): Peer | undefined {
    const peer = this.answering(member);
    return peer && isSameMember(peer.hello, member) ? peer : undefined;
  }

  /** The highest level that `member` knows. Undefined while it is not connected. */
  levelKnownTo(member: Member): number | undefined {
    if (this.store.isSelf(member)) return this.scope.settings.knownLevel;
    const peer = this.linkTo(member);
    return peer && knownLevelOf(peer.hello);
  }

  /** The newest hello from `member` on a connection that it dialled and that is still open. */
  callerHello(member: Member): Hello | undefined {
    return [...this.callers].findLast(({ peer }) => peer && isSameMember(peer.hello, member))?.peer?.hello;
  }

  /** Keeps a link to a controller that is not a member yet. */
  invite(guest: PeerAddress): Cancel {
    this.guests.add(guest);
    this.refresh();
    return () => {
      this.guests.delete(guest);
      this.refresh();
    };
  }

  accept(connection: Connection): void {
    if (this.callers.size >= maxCallers) return connection.close(`over ${maxCallers} peer connections`);
    const conversation: Conversation = new Conversation(connection, {
      hello: () => this.hello(null),
      onHello: ({ hello }) => {
        this.links.get(keyOf(hello))?.hurry();
        this.changed();
      },
      onMessage: (peer, message) => this.route(peer, message),
      onEnd: ({ reason, isRefusal }) => {
        this.callers.delete(conversation);
        if (conversation.peer) this.listener?.onCallerLeft(conversation.peer);
        if (!isRefusal || reason === this.lastRefusedCaller) return;
        this.lastRefusedCaller = reason;
        this.scope.logger.error({}, `refused a peer: ${reason}`);
      },
    });
    this.callers.add(conversation);
  }

  /** Brings the links into line with the membership. */
  refresh(): void {
    if (!this.listener) return;
    const wanted = new Map(this.targets().map((target) => [keyOf(target), target]));
    for (const [key, link] of this.links) {
      if (wanted.has(key)) continue;
      link.stop();
      this.links.delete(key);
    }
    for (const [key, { name, address }] of wanted) {
      if (this.links.has(key)) continue;
      const link = new Link(address, this.scope, this.supervisor, {
        hello: () => this.hello(name),
        onMessage: (peer, message) => this.route(peer, message),
        onChange: () => this.changed(),
      });
      this.links.set(key, link);
    }
    this.changed();
  }

  /**
   * Puts the cluster in our hello, but only once its first entry is on our disk: a founder must not announce a cluster
   * that a crash could make it forget. Returns true on the one call that announces it.
   */
  maybeAnnounceCluster(): boolean {
    const { scope, store } = this;
    if (this.announced || !store.membership || store.durableLsn === 0) return false;
    this.announced = store.membership.cluster;
    scope.logger.info({ clusterId: this.announced.id }, 'member of a cluster');
    for (const link of this.links.values()) link.greetAgain();
    for (const caller of [...this.callers]) caller.greet();
    return true;
  }

  stop(): void {
    this.cancelComparison?.();
    for (const link of this.links.values()) link.stop();
    for (const caller of this.callers) caller.close('the controller is stopping');
    this.links.clear();
    this.callers.clear();
    this.supervisor.stop();
  }

  private targets(): Target[] {
    const { scope, store } = this;
    const join = scope.settings.join === null ? [] : [{ name: null, address: scope.settings.join }];
    const known = store.membership ? store.members : [...scope.settings.peers, ...join];
    return [...known, ...this.guests].filter(({ name }) => name !== scope.settings.name);
  }

  private hello(to: string | null): Hello {
    return helloFrom(this.scope.settings, this.store.identity.incarnation, this.announced, to);
  }

  private changed(): void {
    if (!this.listener) return;
    for (const { peer } of this.links.values()) if (peer && !this.askedForTime.has(peer)) this.meet(peer);
    this.listener.onChange();
  }

  /** Asks a new peer for its clock. The answer precedes any vote, so a new leader has read its voters' clocks. */
  private meet(peer: Peer): void {
    this.askedForTime.add(peer);
    this.time.ask(peer);
    this.stateLimits.set(peer.hello.incarnation, peer.hello.maxStateBytes ?? Infinity);
  }

  private scheduleComparison(): void {
    const { scope, time } = this;
    this.cancelComparison = scope.clock.after(compareClocksEveryMs, () => {
      this.scheduleComparison();
      time.decide();
      for (const { peer } of this.links.values()) if (peer) time.ask(peer);
    });
  }

  private route(peer: Peer, message: Message): void {
    if (message.type === 'clockAsked' || message.type === 'clockTold') this.time.receive(peer, message);
    else this.listener?.onMessage(peer, message);
  }
}
