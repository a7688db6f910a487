import { z } from 'zod';
import { countSchema, prioritySchema } from './fields.js';

export const defaultQueue = 'default';

export const queueSettingsSchema = z.strictObject({
  priority: prioritySchema.optional(),
  /** Null lifts the limit. */
  maxRunning: z.int().min(1).nullable().optional(),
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
});

export type QueueSettings = z.infer<typeof queueSettingsSchema>;
export type Queue = z.infer<typeof queueSchema>;
