import { limits } from '../protocol/limits.js';
import { newestLevel } from '../protocol/version.js';
import type { Resize, WorkerRow } from './rows.js';

/** How much a job asks for, or a worker has or holds, by kind. Named resources have a prefix, so no name can clash. */
export type Amounts = Map<string, number>;

const namedPrefix = 'resource ';
/** GPUs of a type are counted under it, besides being counted as `gpus`. */
const gpuPrefix = 'GPU ';
/** A level is an amount of which a worker that knows it has enough for all its jobs, and any other has none. */
const levelPrefix = 'level ';

interface Sizes {
  readonly cpus: number;
  readonly memoryBytes: number;
  readonly gpus: number;
  readonly resources: Readonly<Record<string, number>>;
}

export function resourceKind(name: string): string {
  return namedPrefix + name;
}

export function needOf(
  { cpus, memoryBytes, gpus, gpuType }: Omit<Required<Resize>, 'queue'>,
  resources: Sizes['resources'] | undefined,
  level: number,
): Amounts {
  const need: Amounts = new Map<string, number>().set('cpus', cpus);
  if (memoryBytes) need.set('memoryBytes', memoryBytes);
  if (gpus) need.set('gpus', gpus);
  if (gpus && gpuType) need.set(gpuPrefix + gpuType.toLowerCase(), gpus);
  if (resources)
    for (const [name, count] of Object.entries(resources)) if (count > 0) need.set(resourceKind(name), count);
  return level > 1 ? need.set(levelPrefix + level, 1) : need;
}

/** A pool is counted for the whole cluster, so no worker is ever short of it. */
export function capacityOf({ capacity, level = 1, gpuTypes }: WorkerRow, pools: Iterable<string>): Amounts {
  const { cpus, memoryBytes = null, gpus = 0, resources } = capacity;
  const amounts = needOf({ cpus, memoryBytes, gpus, gpuType: null }, resources, 1);
  for (let known = 2; known <= Math.min(level, newestLevel); known++) amounts.set(levelPrefix + known, limits.cpus);
  for (const pool of pools) amounts.set(resourceKind(pool), 2 ** 50);
  return withGpus(
    amounts,
    gpuTypes,
    Array.from({ length: gpus }, (_, index) => index),
  );
}

/** A GPU of the type `a100-sxm4-80gb` also passes for `a100-sxm4` and for `a100`. */
export function namesOfGpu(type: string | undefined): string[] {
  const words = type?.toLowerCase().split('-') ?? [];
  return words.map((_, last) => words.slice(0, last + 1).join('-'));
}

/** `amounts` with just these of a worker's GPUs. */
export function withGpus(amounts: Amounts, types: readonly string[] | undefined, indexes: readonly number[]): Amounts {
  if (indexes.length === 0) return amounts;
  const exact = new Map([...amounts].filter(([kind]) => !kind.startsWith(gpuPrefix))).set('gpus', indexes.length);
  for (const index of indexes)
    for (const name of namesOfGpu(types?.[index])) exact.set(gpuPrefix + name, (exact.get(gpuPrefix + name) ?? 0) + 1);
  return exact;
}

export function sizesOf(amounts: Amounts): Sizes {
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

export function addTo(total: Amounts, amounts: Amounts, times: number): Amounts {
  for (const [kind, amount] of amounts) total.set(kind, (total.get(kind) ?? 0) + times * amount);
  return total;
}

/** Makes `most` the larger of the two, kind by kind. */
export function raiseTo(most: Amounts, amounts: Amounts): Amounts {
  for (const [kind, amount] of amounts) if (amount > (most.get(kind) ?? 0)) most.set(kind, amount);
  return most;
}

function describeAmount([kind, amount]: [string, number]): string {
  if (kind === 'memoryBytes') return `${Math.ceil(amount / 2 ** 20)} MiB of memory`;
  if (kind.startsWith(gpuPrefix)) return `${amount} of the type ${kind.slice(gpuPrefix.length)}`;
  if (kind.startsWith(namedPrefix)) return `${amount} ${kind.slice(namedPrefix.length)}`;
  return `${amount} ${kind === 'cpus' ? 'CPU' : 'GPU'}${amount === 1 ? '' : 's'}`;
}

export function describeAmounts(amounts: Amounts): string {
  return [...amounts]
    .filter(([kind]) => !kind.startsWith(levelPrefix))
    .map(describeAmount)
    .join(', ');
}

/** The level that `need` asks for and `capacity` lacks, as in `level 2`. */
export function missingLevel(need: Amounts, capacity: Amounts): string | undefined {
  return [...need.keys()].find((kind) => kind.startsWith(levelPrefix) && !capacity.has(kind));
}
