import { limits } from '../protocol/limits.js';
import { newestLevel } from '../protocol/version.js';
import { workerLevelFor } from './levels.js';
import type { JobRow, WorkerRow } from './rows.js';

/** How much a job asks for, or a worker has or holds, by kind. Named resources have a prefix, so no name can clash. */
export type Amounts = Map<string, number>;

const namedPrefix = 'resource ';
/** A level is an amount of which a worker that knows it has enough for all its jobs, and any other has none. */
const levelPrefix = 'level ';

interface Sizes {
  readonly cpus?: number;
  readonly memoryBytes?: number;
  readonly gpus?: number;
  readonly resources?: Readonly<Record<string, number>>;
}

function amountsOf({ cpus = 1, memoryBytes = 0, gpus = 0, resources = {} }: Sizes): Amounts {
  const named = Object.entries(resources).map(([name, count]) => [namedPrefix + name, count] as const);
  const all = [...Object.entries({ cpus, memoryBytes, gpus }), ...named];
  return new Map(all.filter(([, amount]) => amount > 0));
}

export function needOf({ spec }: JobRow): Amounts {
  const level = workerLevelFor(spec);
  return level > 1 ? amountsOf(spec).set(levelPrefix + level, 1) : amountsOf(spec);
}

export function capacityOf({ capacity, level = 1 }: WorkerRow): Amounts {
  const amounts = amountsOf(capacity);
  for (let known = 2; known <= Math.min(level, newestLevel); known++) amounts.set(levelPrefix + known, limits.cpus);
  return amounts;
}

export function sizesOf(amounts: Amounts): Required<Sizes> {
  const [cpus = 0, memoryBytes = 0, gpus = 0] = ['cpus', 'memoryBytes', 'gpus'].map((kind) => amounts.get(kind));
  const named = [...amounts].filter(([kind, count]) => kind.startsWith(namedPrefix) && count > 0);
  return {
    cpus,
    memoryBytes,
    gpus,
    resources: Object.fromEntries(named.map(([kind, count]) => [kind.slice(namedPrefix.length), count])),
  };
}

export function fits(need: Amounts, room: Amounts): boolean {
  for (const [kind, amount] of need) if (amount > (room.get(kind) ?? 0)) return false;
  return true;
}

export function addTo(total: Amounts, amounts: Amounts, sign: 1 | -1): Amounts {
  for (const [kind, amount] of amounts) total.set(kind, (total.get(kind) ?? 0) + sign * amount);
  return total;
}

/** Makes `most` the larger of the two, kind by kind. */
export function raiseTo(most: Amounts, amounts: Amounts): Amounts {
  for (const [kind, amount] of amounts) if (amount > (most.get(kind) ?? 0)) most.set(kind, amount);
  return most;
}

function describeAmount([kind, amount]: [string, number]): string {
  if (kind === 'memoryBytes') return `${Math.ceil(amount / 2 ** 20)} MiB of memory`;
  if (kind.startsWith(levelPrefix)) return `a release that knows ${kind}`;
  if (kind.startsWith(namedPrefix)) return `${amount} ${kind.slice(namedPrefix.length)}`;
  return `${amount} ${kind === 'cpus' ? 'CPU' : 'GPU'}${amount === 1 ? '' : 's'}`;
}

export function describeAmounts(amounts: Amounts): string {
  return [...amounts].map(describeAmount).join(', ');
}
