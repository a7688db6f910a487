import { readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { dirname } from 'node:path';
import { describeProblem } from '../../protocol/fields.js';
import { capacitySchema, type Capacity } from '../../protocol/workers.js';
import { unless } from './files.js';

const readIfThere = (path: string): string => unless(['ENOENT', 'EACCES'], () => readFileSync(path, 'utf8')) ?? '';

/** The whole CPUs that a cgroup v2 and those above it allow. Node 20 counts a cpuset, but not such a quota. */
export function cpuQuota(mount: string, group: string): number {
  const [, quota, period] = /^(\d+) (\d+)/.exec(readIfThere(`${mount}${group}/cpu.max`)) ?? [];
  const own = quota ? Math.max(1, Math.floor(Number(quota) / Number(period))) : Infinity;
  return group === '/' ? own : Math.min(own, cpuQuota(mount, dirname(group)));
}

function usableCpus(): number {
  const group = /^0::(\/.*)$/m.exec(readIfThere('/proc/self/cgroup'))?.[1] ?? '/';
  return Math.min(availableParallelism(), cpuQuota('/sys/fs/cgroup', group));
}

/** What the worker offers: whatever is given, and otherwise all the CPUs and memory that it may use. */
export function capacityOf({ cpus, memoryBytes, gpus, resources }: Partial<Capacity>): Required<Capacity> {
  const capacity = {
    cpus: cpus ?? usableCpus(),
    memoryBytes: memoryBytes ?? Math.min(totalmem(), process.constrainedMemory() || Infinity),
    gpus: gpus ?? 0,
    resources: resources ?? {},
  };
  const { error } = capacitySchema.safeParse(capacity);
  if (error) throw new Error(`a worker cannot offer that: ${describeProblem(error)}`);
  return capacity;
}
