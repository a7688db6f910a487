import { z } from 'zod';
import { countSchema, cpusSchema, gpusSchema, resourcesSchema, timeSchema } from './fields.js';

export const capacitySchema = z.object({
  cpus: cpusSchema,
  memoryBytes: countSchema.optional(),
  gpus: gpusSchema.optional(),
  resources: resourcesSchema.optional(),
});

/** What holds a job's processes: the kernel, or the keeper alone. A worker of release 1.0.0 knows only their session. */
export const containmentSchema = z.enum(['cgroup', 'process-tree', 'session']);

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
});

export type Capacity = z.infer<typeof capacitySchema>;
export type Containment = z.infer<typeof containmentSchema>;
export type Worker = z.infer<typeof workerSchema>;
