import { z } from 'zod';
import {
  countSchema,
  durationMsSchema,
  identifierSchema,
  listOf,
  prioritySchema,
  requirementSchema,
} from './fields.js';
import { limits } from './limits.js';
import { holdingSchema } from './workers.js';

export const defaultQueue = 'default';

const positive = z.int().min(1);

/** A queue's policy, all of level 2. Each part is off until it is set, and null or an empty list turns it off again. */
const queuePolicySchema = z.object({
  /** Its jobs run only on workers that have these labels. */
  require: listOf(requirementSchema, { max: limits.labels }),
  /** Those workers take no jobs of other queues, unless these are dedicated too. */
  dedicated: z.boolean(),
  /** Only these may submit to it. */
  owners: listOf(identifierSchema, { max: 1024 }),
  defaultTimeLimitMs: durationMsSchema.nullable(),
  maxTimeLimitMs: durationMsSchema.nullable(),
  maxPriority: prioritySchema.nullable(),
  /** The fewest GPUs that a job may ask for. */
  minGpus: positive.nullable(),
  maxCpusPerOwner: positive.nullable(),
  maxGpusPerOwner: countSchema.nullable(),
  /** The queues whose jobs are stopped and requeued to make room for its own. */
  preempts: listOf(identifierSchema, { max: 64 }),
});

export const queueSettingsSchema = z.strictObject({
  priority: prioritySchema.optional(),
  /** Null lifts the limit. */
  maxRunning: positive.nullable().optional(),
  ...queuePolicySchema.partial().shape,
});

export const queueSchema = z.object({
  name: z.string(),
  priority: z.int(),
  maxRunning: z.int().nullable(),
  /** A closed queue refuses submits. */
  closed: z.boolean(),
  /** A paused queue starts nothing. */
  paused: z.boolean(),
  pending: countSchema,
  running: countSchema,
  ...queuePolicySchema.shape,
  /** What each owner's attempts hold now. */
  holders: z.array(holdingSchema),
});

/** A counted resource of the whole cluster, such as a licence. */
export const poolSchema = z.object({ name: z.string(), count: countSchema, used: countSchema });

export type QueuePolicy = z.infer<typeof queuePolicySchema>;
export type QueueSettings = z.infer<typeof queueSettingsSchema>;
export type Queue = z.infer<typeof queueSchema>;
export type Pool = z.infer<typeof poolSchema>;
