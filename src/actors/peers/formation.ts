import { firstEntry, type Charter, type Member } from '../../raft/membership.js';
import type { Hello } from '../../raft/messages.js';
import { knownLevelOf } from '../../raft/peer.js';
import { foundingUpgrade } from '../../state/levels.js';
import type { Replica } from '../replica.js';
import { helloFrom } from './conversation.js';

/**
 * Gives a node with an empty log its first entry, if it can have one yet. Otherwise it returns what is in the way.
 * `hellos` holds what every connected controller last said.
 */
export function maybeFormCluster(replica: Replica, hellos: readonly Hello[]): string | undefined {
  const { store, settings, identity, peers, ports } = replica;
  if (store.membership) return undefined;

  const clusters = hellos.flatMap(({ cluster }) => cluster ?? []);
  const ours = clusters.find(({ founders }) => founders.some((founder) => replica.isSelf(founder)));
  if (ours) {
    found(replica, ours);
    return undefined;
  }
  if (clusters[0]) return `waiting for the leader of cluster ${clusters[0].id} to add this controller`;
  if (settings.join !== null || !replica.host.mayFound) return 'waiting for a leader to add this controller';

  const own = helloFrom(settings, identity.incarnation, null, null);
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
  found(replica, { id: ports.random.id(), founders, level: level > 1 ? level : undefined });
  return undefined;
}

function found({ store }: Replica, charter: Charter): void {
  store.append(firstEntry(charter));
  if (charter.level !== undefined)
    store.append({ lsn: 2, term: 0, kind: 'data', payload: foundingUpgrade(charter.level) });
}
