import { limits } from '../../protocol/limits.js';
import { type Refusal, refuse } from '../../protocol/result.js';
import { noSuchPool } from '../missing.js';
import type { PoolRow } from '../rows.js';
import type { Change } from './change.js';

/** A count below what is in use stops nothing. */
export function setPool(change: Change, { name, count }: PoolRow): Refusal | undefined {
  const { pools } = change.state;
  if (!pools.has(name) && pools.size >= limits.pools)
    return refuse('conflict', `a cluster has at most ${limits.pools} pools`);
  pools.put({ name, count });
  change.announce('pool.updated', name);
  return undefined;
}

export function deletePool(change: Change, name: string): Refusal | undefined {
  if (!change.state.pools.has(name)) return noSuchPool(name);
  change.state.pools.delete(name);
  change.announce('pool.deleted', name);
  return undefined;
}
