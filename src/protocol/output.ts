import { z } from 'zod';
import { countSchema } from './fields.js';

/** `stdout` has stderr in it too, unless the job gave that a file of its own. */
export const outputStreamSchema = z.enum(['stdout', 'stderr']);

export const outputRequestSchema = z.object({
  id: z.string(),
  attempt: z.int(),
  offset: countSchema,
  stream: outputStreamSchema.optional(),
});

export const outputChunkSchema = z.object({
  /** Base64, since output need not be text. Empty when there is nothing after `offset` yet. */
  data: z.base64(),
  /** The size of all the output so far. */
  size: countSchema,
});

export type OutputStream = z.infer<typeof outputStreamSchema>;
export type OutputRequest = z.infer<typeof outputRequestSchema>;
export type OutputChunk = z.infer<typeof outputChunkSchema>;
