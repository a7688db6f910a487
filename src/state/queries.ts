import { noPolicy } from '../protocol/later-fields.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import type { Pool, Queue } from '../protocol/queues.js';
import type { Sliced } from '../protocol/sliced.js';
import { hourMs, isoTime, timeOrNull } from '../protocol/time.js';
import type { Token } from '../protocol/tokens.js';
import type { Holding, Worker } from '../protocol/workers.js';
import { addTo, type Amounts, capacityOf, resourceKind, sizesOf } from './amounts.js';
import type { Indexes } from './indexes/indexes.js';
import type { QueueLoad, WorkerLoad } from './indexes/loads.js';
import { stepsDuring } from './job.js';
import { serves } from './room.js';
import type { PoolRow, TokenRow } from './rows.js';
import type { State } from './state.js';

const usageRowsPerStep = 1000;

function holdingOf(owner: string, amounts: Amounts): Holding {
  const { cpus, memoryBytes, gpus } = sizesOf(amounts);
  return { owner, cpus, memoryBytes, gpus };
}

function describeHolders(holders: ReadonlyMap<string, Amounts>): Holding[] {
  return [...holders].sort(([a], [b]) => (a < b ? -1 : 1)).map(([owner, amounts]) => holdingOf(owner, amounts));
}

export function describeQueue({ row, pending, running, holders }: QueueLoad): Queue {
  const { name, priority, maxRunning, closed, paused } = row;
  return Object.assign({ name, priority, maxRunning, closed, paused, pending, running }, noPolicy, row, {
    holders: describeHolders(holders),
  });
}

export function describePool({ drawn }: Indexes, { name, count }: PoolRow): Pool {
  return { name, count, used: drawn.get(resourceKind(name)) ?? 0 };
}

export function describeAllocations(state: State, { attempts }: WorkerLoad): OutputOf<'getWorker'>['allocations'] {
  return [...attempts].map(([id, { attempt, allocation, demand, need, isWanted }]) => {
    const { number, assignedAt, startedAt, timeLimitMs } = attempt;
    const endsBy = timeLimitMs && (startedAt ?? assignedAt) + stepsDuring(attempt, state.steppedMs) + timeLimitMs;
    return {
      id,
      attempt: number,
      queue: demand.queue,
      ...holdingOf(demand.owner, need),
      gpuIndexes: [...allocation.gpus],
      isStopping: !isWanted,
      endsBy: timeOrNull(endsBy),
    };
  });
}

export function describeWorker(
  index: Indexes,
  { row, used, attempts }: WorkerLoad,
  isHeard: boolean,
  fault: string | null,
): Worker {
  const { name, draining, drainReason = null, level = null, containment = null, joinedAt, lostAt } = row;
  const { cpus: usedCpus, memoryBytes: usedMemoryBytes, gpus: usedGpus, resources } = sizesOf(used);
  const usedResources = Object.fromEntries(
    Object.entries(resources).filter(([resource]) => !index.pools.has(resource)),
  );
  const holders = new Map<string, Amounts>();
  for (const {
    demand: { owner },
    need,
  } of attempts.values())
    holders.set(owner, addTo(holders.get(owner) ?? new Map(), need, 1));
  return {
    name,
    state: lostAt !== null ? 'lost' : isHeard ? 'active' : 'silent',
    draining,
    drainReason,
    fault,
    knownLevel: level,
    containment,
    ...sizesOf(capacityOf(row, [])),
    usedCpus,
    usedMemoryBytes,
    usedGpus,
    usedResources,
    running: attempts.size,
    joinedAt: isoTime(joinedAt),
    labels: row.labels ?? [],
    gpuTypes: row.gpuTypes ?? [],
    queues: [...index.queues.values()].filter((queue) => serves(index, row, queue.row)).map((queue) => queue.row.name),
    holders: describeHolders(holders),
  };
}

export function describeToken({ id, owner, role, at }: TokenRow): Token {
  return { id, owner, role, createdAt: isoTime(at) };
}

/** Usage is never purged, so this pauses now and then. It may include attempts that end meanwhile. */
export function* sumUsage(
  state: State,
  { since, until, everyHours, ...wanted }: InputOf<'usage'>,
): Sliced<OutputOf<'usage'>> {
  const [fromMs, toMs] = [
    since === undefined ? -Infinity : Date.parse(since),
    until === undefined ? Infinity : Date.parse(until),
  ];
  const firstHour = since === undefined ? 0 : Math.floor(fromMs / hourMs);
  let rows = 0;
  const sums = new Map<string, OutputOf<'usage'>['usage'][number]>();
  for (const { hour, owner, queue, attempts, cpuMs, busyCpuMs, gpuMs } of state.usage.values()) {
    if (++rows % usageRowsPerStep === 0) yield;
    if (
      (hour + 1) * hourMs <= fromMs ||
      hour * hourMs >= toMs ||
      (wanted.owner ?? owner) !== owner ||
      (wanted.queue ?? queue) !== queue
    )
      continue;
    const from = everyHours && isoTime((hour - ((hour - firstHour) % everyHours)) * hourMs);
    const key = `${from} ${owner} ${queue}`;
    const sum = sums.get(key) ?? {
      owner,
      queue,
      ...(from && { from }),
      attempts: 0,
      cpuHours: 0,
      busyCpuHours: 0,
      gpuHours: 0,
    };
    sums.set(key, sum);
    sum.attempts += attempts;
    sum.cpuHours += cpuMs / hourMs;
    sum.busyCpuHours += busyCpuMs / hourMs;
    sum.gpuHours += gpuMs / hourMs;
  }
  return { usage: [...sums].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, sum]) => sum) };
}
