import { z } from 'zod';
import { greetingSchema } from './fields.js';
import { usageSchema } from './jobs.js';
import { outputChunkSchema, outputRequestSchema } from './output.js';
import { capacitySchema } from './workers.js';

export const maxFactsPerReport = 256;
/** Of a worker's account of a failure. */
export const maxMessageLength = 2000;

/** Launches, kills and facts are keyed by this, and are safe to repeat. */
const attemptKey = { id: z.string().regex(/^\d{1,15}(_\d{1,15})?$/), attempt: z.int().min(1) };
export const attemptKeySchema = z.object(attemptKey);

/** The limits for which a worker ends an attempt. */
export const excessSchema = z.enum(['time-limit', 'memory-limit']);

export const workerFactSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('jobStart'), ...attemptKey }),
  // Cumulative.
  z.object({ type: z.literal('jobUsage'), ...attemptKey, usage: usageSchema }),
  // The process ended, by an exit code or by a signal's name.
  z.object({
    type: z.literal('jobFinish'),
    ...attemptKey,
    exitCode: z.int().nullable(),
    signal: z.string().max(32).nullable(),
    /** The worker ended it for this, so it has failed whatever its exit code. */
    exceeded: excessSchema.optional(),
    usage: usageSchema,
  }),
  // There is no process to speak of: it could not be started, or it vanished without a result.
  z.object({
    type: z.literal('jobFail'),
    ...attemptKey,
    reason: z.enum(['launch-failed', 'worker-lost']),
    message: z.string().max(maxMessageLength),
  }),
]);

/** Each message is one JSON text. The worker speaks first. */
export const fromWorkerSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('hello'),
    ...greetingSchema.shape,
    incarnation: z.string().min(1).max(64),
    /** When its process began, which tells two workers apart that run on copies of one directory. */
    startedAt: z.number(),
    clusterId: z.string().nullable(),
    capacity: capacitySchema,
    /** Every attempt on its record whose end it has not been told is applied. */
    attempts: z.array(attemptKeySchema),
  }),
  z.object({ type: z.literal('heartbeat') }),
  // One report at a time: the next follows `applied`.
  z.object({ type: z.literal('report'), facts: z.array(workerFactSchema).min(1).max(maxFactsPerReport) }),
  z.object({ type: z.literal('output'), request: z.int(), chunk: outputChunkSchema }),
  z.object({ type: z.literal('noOutput'), request: z.int(), reason: z.string().max(maxMessageLength) }),
]);

export const launchSchema = z.object({
  ...attemptKey,
  name: z.string(),
  owner: z.string(),
  command: z.array(z.string()).optional(),
  script: z.string().optional(),
  cwd: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
  /** For a task, whose id is its array's, an underscore and this. */
  taskIndex: z.int().optional(),
  taskLine: z.string().optional(),
  memoryBytes: z.int().optional(),
  /** The indexes that it may use. */
  gpus: z.array(z.int()).optional(),
  timeLimitMs: z.int().optional(),
  /** A pattern, as submitted. */
  output: z.string().optional(),
});

export const toWorkerSchema = z.discriminatedUnion('type', [
  // Each of these two is followed by a close.
  z.object({ type: z.literal('redirect'), leader: z.string().nullable() }),
  z.object({ type: z.literal('refused'), reason: z.string() }),

  // Nothing below is sent before it. Both ends then send a heartbeat every `heartbeatMs`.
  z.object({ type: z.literal('welcome'), clusterId: z.string(), term: z.int(), heartbeatMs: z.number() }),
  z.object({ type: z.literal('heartbeat') }),
  // Every member, whenever they change, so that a worker can outlive the controllers that it was started with.
  z.object({ type: z.literal('controllers'), addresses: z.array(z.string()) }),
  z.object({ type: z.literal('launch'), launch: launchSchema }),
  // Always answered by a fact that ends the attempt, even for one that the worker never heard of.
  z.object({ type: z.literal('kill'), ...attemptKey }),
  // Replaces the limit, which still counts from the start. It may be repeated, and may name an attempt that has ended.
  z.object({ type: z.literal('timeLimit'), ...attemptKey, timeLimitMs: z.int().nullable() }),
  z.object({ type: z.literal('applied') }),
  z.object({ type: z.literal('readOutput'), request: z.int(), ...outputRequestSchema.shape }),
]);

export type AttemptKey = z.infer<typeof attemptKeySchema>;
export type Excess = z.infer<typeof excessSchema>;
export type WorkerFact = z.infer<typeof workerFactSchema>;
export type Launch = z.infer<typeof launchSchema>;
export type FromWorker = z.infer<typeof fromWorkerSchema>;
export type ToWorker = z.infer<typeof toWorkerSchema>;
export type WorkerHello = Extract<FromWorker, { type: 'hello' }>;
