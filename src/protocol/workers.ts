import { z } from 'zod';
import { countSchema, cpusSchema, gpusSchema, labelSchema, listOf, resourcesSchema, timeSchema } from './fields.js';
import { limits } from './limits.js';

export const capacitySchema = z.object({
  cpus: cpusSchema,
  memoryBytes: countSchema.optional(),
  gpus: gpusSchema.optional(),
  resources: resourcesSchema.optional(),
});

/** What jobs can choose a worker by, from level 2 on. */
export const traitsSchema = z.object({
  labels: listOf(labelSchema, { max: limits.labels }).optional(),
  /** One for each GPU. */
  gpuTypes: listOf(labelSchema, { max: limits.gpus }).optional(),
});

/** What holds a job's processes: the kernel, or the keeper alone. A worker of release 1.0.0 knows only their session. */
export const containmentSchema = z.enum(['cgroup', 'process-tree', 'session']);

/** What one owner's attempts hold. */
export const holdingSchema = z.object({
  owner: z.string(),
  cpus: countSchema,
  memoryBytes: countSchema,
  gpus: countSchema,
});

/** One attempt's share of a worker. */
export const allocationSchema = holdingSchema.extend({
  id: z.string(),
  attempt: z.int(),
  queue: z.string(),
  gpuIndexes: z.array(z.int()),
  isStopping: z.boolean(),
  /** When its time limit is up. */
  endsBy: timeSchema.nullable(),
});

export const workerSchema = z.object({
  name: z.string(),
  /** `silent`: the leader does not hear it, and its grace is running. */
  state: z.enum(['active', 'silent', 'lost']),
  /** A draining worker is given no new jobs. */
  draining: z.boolean(),
  drainReason: z.string().nullable(),
  /** Why it cannot launch jobs, and so is given none. Only the leader knows. */
  fault: z.string().nullable(),
  /** The highest feature level that it knows. Null while the cluster is at level 1, which does not record it. */
  knownLevel: z.int().nullable(),
  /** Null at level 1, too. */
  containment: containmentSchema.nullable(),
  ...capacitySchema.required().shape,
  usedCpus: countSchema,
  usedMemoryBytes: countSchema,
  usedGpus: countSchema,
  usedResources: resourcesSchema,
  /** How many attempts it holds. */
  running: countSchema,
  joinedAt: timeSchema,
  labels: z.array(z.string()),
  /** The type of each GPU, if the worker has named them. */
  gpuTypes: z.array(z.string()),
  /** The queues whose jobs it may take, by its labels. */
  queues: z.array(z.string()),
  holders: z.array(holdingSchema),
});

export type Capacity = z.infer<typeof capacitySchema>;
export type Containment = z.infer<typeof containmentSchema>;
export type Worker = z.infer<typeof workerSchema>;
export type Holding = z.infer<typeof holdingSchema>;
export type Traits = z.infer<typeof traitsSchema>;
