// An older member stores a field that it does not know and acts as if it were not there. So nothing may be appended
// that is newer than the cluster's level, and the leader asks here before every append.
import { secretOwner } from '../protocol/roles.js';
import type { Command, Fact } from './entries.js';
import type { StoredSpec } from './rows.js';

type Proposal = Command | Fact;
type Additions = { readonly [Type in Proposal['type']]?: readonly (keyof (Proposal & { type: Type }))[] } & {
  readonly spec?: readonly (keyof StoredSpec)[];
};

/** What each level has added, by entry and to a job's spec. The field `type` stands for a whole new entry. */
const additions: ReadonlyMap<number, Additions> = new Map([
  [
    2,
    {
      spec: ['args', 'error', 'context'],
      workerDrain: ['reason'],
      workerJoin: ['level', 'home', 'containment'],
      jobFinish: ['message'],
      jobFail: ['moves'],
      clockStep: ['type'],
    },
  ],
]);

export interface Novelty {
  readonly field: string;
  readonly level: number;
}

/** The first thing in `entry` that `level` does not have. An upgrade passes: it is checked against the members. */
export function noveltyIn(entry: Proposal, level: number): Novelty | undefined {
  for (const [addedAt, added] of additions) {
    if (addedAt <= level) continue;
    const [holder, fields]: [object, readonly string[] | undefined] =
      entry.type === 'jobSubmit' ? [entry.spec, added.spec] : [entry, added[entry.type]];
    const field = fields?.find((name) => Reflect.get(holder, name) !== undefined);
    if (field !== undefined) return { field: field === 'type' ? entry.type : field, level: addedAt };
  }
  return undefined;
}

/** The level that a worker must know to run such a job. It may ignore `context`, which the submitter did not ask for. */
export function workerLevelFor({ args, error }: Pick<StoredSpec, 'args' | 'error'>): number {
  return (args ?? error) === undefined ? 1 : 2;
}

export function upgradeTo(level: number): Command {
  return { type: 'clusterUpgrade', level, owner: secretOwner, key: `level ${level}` };
}
