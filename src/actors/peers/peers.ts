import type { Cancel } from '../../ports/clock.js';
import type { Connection } from '../../ports/network.js';
import { isSameMember, type Charter, type Member } from '../../raft/membership.js';
import type { Hello, Message } from '../../raft/messages.js';
import { knownLevelOf, type Peer } from '../../raft/peer.js';
import type { Replica } from '../replica.js';
import type { PeerAddress } from '../settings.js';
import { Supervisor } from '../supervision.js';
import { compareClocksEveryMs } from './cluster-time.js';
import { Conversation, helloFrom } from './conversation.js';
import { maybeFormCluster } from './formation.js';
import { Link } from './link.js';

/** Well above what a cluster needs; a peer that reconnects leaves its old connection behind for a while. */
export const maxCallers = 64;

/** The address given to `--join` comes without a name. */
type Target = Pick<PeerAddress, 'address'> & { readonly name: string | null };

function keyOf({ name, address }: Target): string {
  return `${name ?? ''}=${address}`;
}

/** Every connection to another controller: a link to each one that we want, and whoever has dialled us. */
export class Peers {
  private readonly links = new Map<string, Link>();
  private readonly callers = new Set<Conversation>();
  private readonly guests = new Set<PeerAddress>();
  private readonly supervisor: Supervisor;
  /** By incarnation. A member that is down must still be able to hold the state when it returns. */
  private readonly stateLimits = new Map<string, number>();
  private readonly askedForTime = new WeakSet<Peer>();
  private cancelComparison: Cancel | undefined;
  private announced: Charter | null = null;
  private formationObstacle: string | undefined;
  private lastRefusedCaller: string | undefined;

  constructor(private readonly replica: Replica) {
    this.supervisor = new Supervisor(replica.supervisor.actor, 'peers');
    this.scheduleComparison();
  }

  /** The least that any member can hold, of those that have said. */
  get maxStateBytes(): number {
    let least = this.replica.settings.maxStateBytes;
    for (const { incarnation } of this.replica.store.members)
      least = Math.min(least, this.stateLimits.get(incarnation) ?? Infinity);
    return least;
  }

  get warnings(): string[] {
    const refusals = [...this.links.values()].map((link) => link.refusal);
    return [...refusals, this.formationObstacle].filter((warning) => warning !== undefined);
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

  /** Undefined while it is not connected. */
  levelKnownTo(member: Member): number | undefined {
    if (this.replica.isSelf(member)) return this.replica.settings.knownLevel;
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
        if (conversation.peer) this.replica.role?.callerLeft(conversation.peer);
        if (!isRefusal || reason === this.lastRefusedCaller) return;
        this.lastRefusedCaller = reason;
        this.replica.ports.logger.error({}, `refused a peer: ${reason}`);
      },
    });
    this.callers.add(conversation);
  }

  /** Brings the links into line with the membership. */
  refresh(): void {
    if (!this.replica.role) return;
    const wanted = new Map(this.targets().map((target) => [keyOf(target), target]));
    for (const [key, link] of this.links) {
      if (wanted.has(key)) continue;
      link.stop();
      this.links.delete(key);
    }
    for (const [key, { name, address }] of wanted) {
      if (this.links.has(key)) continue;
      const link = new Link(address, this.replica.ports, this.supervisor, {
        hello: () => this.hello(name),
        onMessage: (peer, message) => this.route(peer, message),
        onChange: () => this.changed(),
      });
      this.links.set(key, link);
    }
    this.changed();
  }

  /** A cluster is announced only once its first entry is on our disk: a founder must not forget what it founded. */
  maybeAnnounceCluster(): void {
    const { store, role, ports } = this.replica;
    if (this.announced || !store.membership || store.durableLsn === 0) return;
    this.announced = store.membership.cluster;
    ports.logger.info({ clusterId: this.announced.id }, 'member of a cluster');
    for (const link of this.links.values()) link.greetAgain();
    for (const caller of [...this.callers]) caller.greet();
    role?.send({ type: 'formed' });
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
    const { store, settings } = this.replica;
    const join = settings.join === null ? [] : [{ name: null, address: settings.join }];
    const known = store.membership ? store.members : [...settings.peers, ...join];
    return [...known, ...this.guests].filter(({ name }) => name !== settings.name);
  }

  private hello(to: string | null): Hello {
    return helloFrom(this.replica.settings, this.replica.identity.incarnation, this.announced, to);
  }

  private changed(): void {
    if (!this.replica.role) return;
    const conversations = [...this.links.values(), ...this.callers];
    const hellos = conversations.flatMap(({ peer }) => peer?.hello ?? []);
    for (const { peer } of this.links.values()) if (peer && !this.askedForTime.has(peer)) this.meet(peer);
    this.formationObstacle = maybeFormCluster(this.replica, hellos);
    this.replica.role.leadership?.standbys.refresh();
  }

  /** The answer comes ahead of any vote, so a new leader has read the clocks of those who elected it. */
  private meet(peer: Peer): void {
    this.askedForTime.add(peer);
    this.replica.time.ask(peer);
    this.stateLimits.set(peer.hello.incarnation, peer.hello.maxStateBytes ?? Infinity);
  }

  private scheduleComparison(): void {
    const { time, ports } = this.replica;
    this.cancelComparison = ports.clock.after(compareClocksEveryMs, () => {
      this.scheduleComparison();
      time.decide();
      for (const { peer } of this.links.values()) if (peer) time.ask(peer);
    });
  }

  private route(peer: Peer, message: Message): void {
    if (message.type === 'digest') this.replica.audit.record(peer.hello.incarnation, message);
    else if (message.type === 'clockAsked' || message.type === 'clockTold') this.replica.time.receive(peer, message);
    else this.replica.role?.receive(peer, message);
  }
}
