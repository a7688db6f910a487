// How a controller that has no log comes by one: as a founder, or in place of its old self.
import type { Connection } from '../../../ports/network.js';
import type { Founding, Member } from '../../../raft/membership.js';
import { knownLevelOf } from '../../../raft/peer.js';
import type { ConsensusSettings } from '../contract.js';
import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';
import { Conversation, helloFrom } from './conversation.js';
import { maxCallers, type Peers } from './peers.js';

/**
 * The founding that lists this node: one that a peer has announced, or a new one if this node is to found the cluster
 * now. Otherwise a string that says what it is waiting for.
 */
export function findFounding(
  { settings, random }: Scope,
  store: LogStore,
  peers: Peers,
  mayFound: boolean,
): Founding | string {
  const clusters = peers.hellos.flatMap(({ cluster }) => cluster ?? []);
  const ours = clusters.find(({ founders }) => founders.some((founder) => store.isSelf(founder)));
  if (ours) return ours;
  if (clusters[0]) return `waiting for the leader of cluster ${clusters[0].id} to add this controller`;
  if (settings.join !== null || !mayFound) return 'waiting for a leader to add this controller';

  const own = helloFrom(settings, store.identity.incarnation, null, null);
  const founders: Member[] = [];
  let level = settings.knownLevel;
  for (const name of own.cofounders) {
    const listed = settings.peers.find((peer) => peer.name === name);
    const hello = name === settings.name ? own : listed && peers.answering(listed)?.hello;
    if (!hello) return `waiting for ${name}: a cluster forms only when all of --peers are present`;
    if (hello.cofounders.join() !== own.cofounders.join()) {
      return `${name} will not found a cluster with us: it is fenced, is joining or has other --peers`;
    }
    level = Math.min(level, knownLevelOf(hello));
    founders.push({ name, incarnation: hello.incarnation, address: listed?.address ?? own.address, voter: true });
  }
  if (own.cofounders[0] !== settings.name) return `waiting for ${own.cofounders[0]} to found the cluster`;
  return { id: random.id(), founders, level: level > 1 ? level : undefined };
}

/**
 * A node without a usable log, which greets its peers as a new incarnation and promises them nothing. A leader sends it
 * a heartbeat only once the entry that puts it in place of its old self has committed.
 */
export class Replacement {
  private readonly callers = new Set<Conversation>();

  constructor(
    private readonly settings: ConsensusSettings,
    private readonly incarnation: string,
    private readonly onReplaced: () => void,
  ) {}

  accept(connection: Connection): void {
    if (this.callers.size >= maxCallers) return connection.close(`over ${maxCallers} peer connections`);
    const conversation: Conversation = new Conversation(connection, {
      hello: () => ({ ...helloFrom(this.settings, this.incarnation, null, null), cofounders: [] }),
      onHello: () => {},
      onMessage: (_peer, { type }) => type === 'heartbeat' && this.onReplaced(),
      onEnd: () => this.callers.delete(conversation),
    });
    this.callers.add(conversation);
  }

  withdraw(): void {
    for (const caller of this.callers) caller.close('the controller is changing its log');
    this.callers.clear();
  }
}
