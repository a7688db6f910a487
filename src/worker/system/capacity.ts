import { availableParallelism, totalmem } from 'node:os';
import { describeProblem } from '../../protocol/fields.js';
import { capacitySchema, type Capacity } from '../../protocol/workers.js';
import { cpuQuota, ownGroup } from './cgroup.js';

function usableCpus(): number {
  const own = ownGroup();
  return Math.min(availableParallelism(), own ? cpuQuota(own.mount, own.group) : Infinity);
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
