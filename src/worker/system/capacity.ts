import { availableParallelism, totalmem } from 'node:os';
import { describeProblem } from '../../protocol/fields.js';
import { capacitySchema, type Capacity } from '../../protocol/workers.js';

/** What the worker offers: whatever is given, and otherwise all the CPUs and memory that it may use. */
export function capacityOf({ cpus, memoryBytes, gpus, resources }: Partial<Capacity>): Required<Capacity> {
  const capacity = {
    cpus: cpus ?? availableParallelism(),
    memoryBytes: memoryBytes ?? Math.min(totalmem(), process.constrainedMemory() || Infinity),
    gpus: gpus ?? 0,
    resources: resources ?? {},
  };
  const { error } = capacitySchema.safeParse(capacity);
  if (error) throw new Error(`a worker cannot offer that: ${describeProblem(error)}`);
  return capacity;
}
