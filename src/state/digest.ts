import { hash } from 'node:crypto';
import type { Witness } from '../protocol/log-entry.js';
import type { Sliced } from '../protocol/sliced.js';
import type { State } from './state.js';
import type { AnyTable } from './table.js';

/** Raise this whenever a change of the code makes the same log produce different rows. */
const digestVersion = 1;

export interface Summary {
  readonly appliedLsn: number;
  readonly nextJobId: number;
  readonly tables: ReadonlyMap<string, Pick<AnyTable, 'size' | 'checksum'>>;
}

/** What would make the next `witnessOf` slow, if anything. Only a job's row can be many megabytes long. */
export function prepareWitness({ jobs: { checksum } }: State): Sliced<void> | undefined {
  return checksum.isBehind ? checksum.catchUp() : undefined;
}

/** Empty tables are left out, so a version that adds one still agrees with its predecessor. */
export function witnessOf({ appliedLsn, nextJobId, tables }: Summary | State): Witness {
  const counts: Record<string, number> = {};
  let text = String(nextJobId);
  for (const [name, { size, checksum }] of tables) {
    counts[name] = size;
    if (size > 0) text += ` ${name}=${checksum.toString()}`;
  }
  return { lsn: appliedLsn, counts, digest: `${digestVersion}:${hash('sha256', text).slice(0, 16)}` };
}
