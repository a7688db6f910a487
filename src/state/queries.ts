import type { InputOf, OutputOf } from '../protocol/operations.js';
import type { Queue } from '../protocol/queues.js';
import type { Sliced } from '../protocol/sliced.js';
import { hourMs, isoTime } from '../protocol/time.js';
import type { Token } from '../protocol/tokens.js';
import type { Worker } from '../protocol/workers.js';
import { sizesOf } from './amounts.js';
import type { QueueLoad, WorkerLoad } from './indexes/indexes.js';
import type { TokenRow } from './rows.js';
import type { State } from './state.js';

const usageRowsPerStep = 1000;

export function describeQueue({ row, pending, running }: QueueLoad): Queue {
  return { ...row, pending, running };
}

export function describeWorker(
  { row, capacity, used, attempts }: WorkerLoad,
  isHeard: boolean,
  fault: string | null,
): Worker {
  const { name, draining, drainReason = null, level = null, containment = null, joinedAt, lostAt } = row;
  const { cpus: usedCpus, memoryBytes: usedMemoryBytes, gpus: usedGpus, resources: usedResources } = sizesOf(used);
  return {
    name,
    state: lostAt !== null ? 'lost' : isHeard ? 'active' : 'silent',
    draining,
    drainReason,
    fault,
    knownLevel: level,
    containment,
    ...sizesOf(capacity),
    usedCpus,
    usedMemoryBytes,
    usedGpus,
    usedResources,
    running: attempts.size,
    joinedAt: isoTime(joinedAt),
  };
}

export function describeToken({ id, owner, role, at }: TokenRow): Token {
  return { id, owner, role, createdAt: isoTime(at) };
}

/** Usage is never purged, so this pauses now and then. It may include attempts that end meanwhile. */
export function* sumUsage(state: State, { since, until, ...wanted }: InputOf<'usage'>): Sliced<OutputOf<'usage'>> {
  const [fromMs, toMs] = [
    since === undefined ? -Infinity : Date.parse(since),
    until === undefined ? Infinity : Date.parse(until),
  ];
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
    const sum = sums.get(`${owner} ${queue}`) ?? {
      owner,
      queue,
      attempts: 0,
      cpuHours: 0,
      busyCpuHours: 0,
      gpuHours: 0,
    };
    sums.set(`${owner} ${queue}`, sum);
    sum.attempts += attempts;
    sum.cpuHours += cpuMs / hourMs;
    sum.busyCpuHours += busyCpuMs / hourMs;
    sum.gpuHours += gpuMs / hourMs;
  }
  return { usage: [...sums].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, sum]) => sum) };
}
