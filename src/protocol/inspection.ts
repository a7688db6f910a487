import { z } from 'zod';

const happening = z.object({
  timeMs: z.number(),
  /** Unique within one run of a controller, unlike the actor's name. */
  actor: z.string(),
  status: z.enum(['active', 'done', 'error', 'stopped']),
  /** XState's state value, such as `{ leader: 'writable' }`; null for an actor that only supervises. */
  value: z.union([z.string(), z.record(z.string(), z.unknown())]).nullable(),
});

const recordSchema = z.discriminatedUnion('kind', [
  happening.extend({
    kind: z.literal('actor'),
    name: z.string(),
    parent: z.string().nullable(),
    /** The chart's configuration, as JSON. */
    chart: z.string().nullable(),
  }),
  happening.extend({
    kind: z.literal('step'),
    /** Null when the events that led here were skipped. */
    event: z
      .object({
        type: z.string(),
        term: z.number().optional(),
        lsn: z.number().optional(),
        count: z.number().optional(),
      })
      .nullable(),
  }),
]);

export const inspectionSchema = z.object({
  node: z.string(),
  root: z.string(),
  /** No cursor was given, or it is too old: `records` are the living actors, parents first. */
  isFresh: z.boolean(),
  records: z.array(recordSchema),
  /** Steps left out by sampling since inspection was attached. */
  skipped: z.number(),
  cursor: z.string(),
});

export type InspectionRecord = z.infer<typeof recordSchema>;
export type InspectionPage = z.infer<typeof inspectionSchema>;
