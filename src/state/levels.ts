// An older member stores a field that it does not know and acts as if it were not there. So nothing may be appended
// that is newer than the cluster's level, and the leader asks here before every append.
import { secretOwner } from '../protocol/tokens.js';
import { encodeEntry, type Command, type Fact } from './entries.js';

type Entry = Command | Fact;
type Additions = { readonly [Type in Entry['type']]?: readonly (keyof (Entry & { type: Type }))[] };

/** What each level has added, by entry. The field `type` stands for a whole new entry. */
const additions: ReadonlyMap<number, Additions> = new Map([
  [2, { workerDrain: ['reason'], workerJoin: ['level', 'home'], jobFail: ['moves'], clockStep: ['type'] }],
]);

export interface Novelty {
  readonly field: string;
  readonly level: number;
}

/** The first thing in `entry` that `level` does not have. An upgrade passes: it is checked against the members. */
export function noveltyIn(entry: Entry, level: number): Novelty | undefined {
  for (const [addedAt, added] of additions) {
    const fields: readonly string[] | undefined = addedAt > level ? added[entry.type] : undefined;
    const field = fields?.find((name) => Reflect.get(entry, name) !== undefined);
    if (field !== undefined) return { field: field === 'type' ? entry.type : field, level: addedAt };
  }
  return undefined;
}

export function upgradeTo(level: number): Command {
  return { type: 'clusterUpgrade', level, owner: secretOwner, key: `level ${level}` };
}

/** The second entry of a cluster that begins above level 1. It has no time, since every founder must derive the same. */
export function foundingUpgrade(level: number): string {
  return encodeEntry(upgradeTo(level), 0);
}
