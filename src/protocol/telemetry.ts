import { z } from 'zod';

/** The upper bounds of every latency histogram. */
export const latencyBoundsMs = [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096] as const;

const histogramSchema = z.object({
  count: z.number(),
  sumMs: z.number(),
  /** How many took at most each of `latencyBoundsMs`, and more than the bound before. */
  buckets: z.array(z.number()),
});

const countsSchema = z.record(z.string(), z.number());
/** The active leaf of a chart, such as `leader.writable`. */
const stateSchema = z.string();

/** One controller's own measurements. Counts run from the start of its process. */
export const telemetrySchema = z.object({
  /** Registrations, by the event that resolved them. */
  resolutions: countsSchema,
  /** Commands turned away before the append, by error code. */
  refusals: countsSchema,
  /** From append to majority. */
  commitLatency: histogramSchema,
  fsyncLatency: histogramSchema,
  retainedFacts: z.object({ count: z.number(), oldestAgeMs: z.number() }),
  jobs: countsSchema,
  /** Attempts that hold workers, by their state in the stop chart. */
  attempts: countsSchema,
  /** What the state takes, promises to running arrays included, and the least that any member allows. */
  space: z.object({ records: z.number(), maxRecords: z.number(), bytes: z.number(), maxBytes: z.number() }),
  /** On the leader: why each worker that is out cannot launch jobs. */
  workerFaults: z.array(z.object({ worker: z.string(), fault: z.string() })),
  /** All but the commit actors, of which status has the count. */
  actors: z.array(z.object({ id: z.string(), chart: z.string(), state: stateSchema })),
  /** The latest few of each chart, oldest first. */
  transitions: z.array(
    z.object({ at: z.iso.datetime(), actor: z.string(), chart: z.string(), from: stateSchema, to: stateSchema }),
  ),
});

export type LatencyHistogram = z.infer<typeof histogramSchema>;
export type Telemetry = z.infer<typeof telemetrySchema>;
