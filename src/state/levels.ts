// An older member stores a field that it does not know and acts as if it were not there. So nothing may be appended
// that is newer than the cluster's level, and the leader asks here before every append.
import { secretOwner } from '../protocol/tokens.js';
import type { Command, Fact } from './entries.js';

type Proposal = Command | Fact;
type Additions = { readonly [Type in Proposal['type']]?: readonly (keyof (Proposal & { type: Type }))[] };

/** What each level has added, by entry. The field `type` stands for a whole new entry. */
const additions: ReadonlyMap<number, Additions> = new Map([
  [2, { workerDrain: ['reason'], workerJoin: ['level', 'home'], jobFail: ['moves'], clockStep: ['type'] }],
]);

export interface Novelty {
  readonly field: string;
  readonly level: number;
}

/** The first thing in `entry` that `level` does not have. An upgrade passes: it is checked against the members. */
export function noveltyIn(entry: Proposal, level: number): Novelty | undefined {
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
