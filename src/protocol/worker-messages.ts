import { z } from 'zod';
import { greetingSchema, listOf, signalSchema } from './fields.js';
import { jobContextSchema, usageSchema, warningSchema } from './jobs.js';
import { limits } from './limits.js';
import { outputChunkSchema, outputRequestSchema } from './output.js';
import { capacitySchema, containmentSchema, traitsSchema } from './workers.js';
import { stepAnswerSchema, stepCallSchema } from './steps.js';

export const maxFactsPerReport = 256;

/** Launches, kills and facts are keyed by this, and are safe to repeat. */
const attemptKey = { id: z.string().regex(/^\d{1,15}(_\d{1,15})?$/), attempt: z.int().min(1) };
export const attemptKeySchema = z.object(attemptKey);

/** The limits for which a worker ends an attempt. The last is on the silence of an attached job's caller. */
export const excessSchema = z.enum(['time-limit', 'memory-limit', 'caller-gone']);

export const workerFactSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('jobStart'), ...attemptKey }),
  // Cumulative. With `exceeded`, the worker has begun to end it.
  z.object({ type: z.literal('jobUsage'), ...attemptKey, usage: usageSchema, exceeded: excessSchema.optional() }),
  // The process ended, by an exit code or by a signal's name.
  z.object({
    type: z.literal('jobFinish'),
    ...attemptKey,
    exitCode: z.int().nullable(),
    signal: z.string().max(32).nullable(),
    /** The worker ended it for this, so it has failed whatever its exit code. */
    exceeded: excessSchema.optional(),
    /** It was sent a signal to stop before it ended. */
    wasStopped: z.literal(true).optional(),
    /** Says that some of its output was lost, and why. */
    message: z.string().max(limits.workerMessageLength).optional(),
    usage: usageSchema,
  }),
  // There is no process to speak of: it could not be started, or it vanished without a result.
  z.object({
    type: z.literal('jobFail'),
    ...attemptKey,
    reason: z.enum(['launch-failed', 'worker-lost']),
    message: z.string().max(limits.workerMessageLength),
    /** No worker could launch it. This is for the leader, and goes into no entry. */
    isHopeless: z.literal(true).optional(),
  }),
]);

/** Why something cannot be launched, or null if it can. */
const problemSchema = z.string().max(limits.workerMessageLength).nullable();

/** Each message is one JSON text. The worker speaks first. Those marked (2) are sent only under wire version 2. */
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
    attempts: listOf(attemptKeySchema),
    /** Release 1.0.0 sends none of the rest. This one is the highest feature level that it knows. */
    level: z.int().min(1).optional(),
    /** Names this directory during this boot of this machine. A copy has the same incarnation, but another home. */
    home: z.string().max(64).optional(),
    fault: problemSchema.optional(),
    containment: containmentSchema.optional(),
    ...traitsSchema.shape,
  }),
  // (2) Whether it can launch anything at all. A fault is sent ahead of the failed launches that it explains.
  z.object({ type: z.literal('health'), fault: problemSchema }),
  // (2)
  z.object({ type: z.literal('checked'), request: z.int(), problem: problemSchema }),
  // (2) It has these launches, though they have neither started nor failed yet.
  z.object({ type: z.literal('launching'), attempts: listOf(attemptKeySchema) }),
  z.object({ type: z.literal('heartbeat') }),
  // One report at a time: the next follows `applied`.
  z.object({ type: z.literal('report'), facts: listOf(workerFactSchema, { min: 1, max: maxFactsPerReport }) }),
  // (2) Without an answer, it has no such step, and cannot start it now.
  z.object({ type: z.literal('stepAnswer'), request: z.int(), answer: stepAnswerSchema.optional() }),
  z.object({ type: z.literal('output'), request: z.int(), chunk: outputChunkSchema }),
  z.object({ type: z.literal('noOutput'), request: z.int(), reason: z.string().max(limits.workerMessageLength) }),
]);

/** The parts of a launch that can be large, and that all the tasks of an array share. */
const jobTextSchema = z.object({
  command: z.array(z.string()).optional(),
  script: z.string().optional(),
  args: z.array(z.string()).optional(),
  context: jobContextSchema.optional(),
  cwd: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
  envPatterns: z.record(z.string(), z.string()).optional(),
});

export const launchSchema = z.object({
  ...attemptKey,
  name: z.string(),
  owner: z.string(),
  ...jobTextSchema.shape,
  /** For a task, whose id is its array's, an underscore and this. */
  taskIndex: z.int().optional(),
  taskLine: z.string().optional(),
  cpus: z.int().optional(),
  memoryBytes: z.int().optional(),
  /** The indexes that it may use. */
  gpus: z.array(z.int()).optional(),
  timeLimitMs: z.int().optional(),
  /** Patterns, as submitted. */
  output: z.string().optional(),
  error: z.string().optional(),
  truncate: z.boolean().optional(),
  number: z.int().optional(),
  queue: z.string().optional(),
  /** All the attempt's workers, and which of them this is. Only the first runs the command. */
  workers: z.array(z.string()).optional(),
  nodeRank: z.int().optional(),
  attached: z.boolean().optional(),
  graceMs: z.int().optional(),
  warning: warningSchema.optional(),
  /** Lets the job act as its owner while the attempt lasts. */
  token: z.string().optional(),
});

export const toWorkerSchema = z.discriminatedUnion('type', [
  // Each of these two is followed by a close.
  z.object({ type: z.literal('redirect'), leader: z.string().nullable() }),
  z.object({ type: z.literal('refused'), reason: z.string() }),

  // Nothing below is sent before it. Both ends then send a heartbeat every `heartbeatMs`.
  z.object({
    type: z.literal('welcome'),
    clusterId: z.string(),
    term: z.int(),
    heartbeatMs: z.number(),
    /** The wire version. Release 1.0.0 does not say. */
    version: z.int().optional(),
  }),
  z.object({ type: z.literal('heartbeat') }),
  // Every member, whenever they change, so that a worker can outlive the controllers that it was started with.
  z.object({ type: z.literal('controllers'), addresses: z.array(z.string()) }),
  // (2) The worker keeps a text until it is told to forget it, or the connection ends.
  z.object({ type: z.literal('jobText'), job: z.int(), text: jobTextSchema, forget: z.array(z.int()) }),
  // (2) With `textOf`, the launch is to be completed by the text of that job.
  z.object({ type: z.literal('launch'), launch: launchSchema, textOf: z.int().optional() }),
  // (2) Asks whether such a launch would work here. Nothing is started.
  z.object({ type: z.literal('check'), request: z.int(), launch: launchSchema }),
  // Always answered by a fact that ends the attempt, even for one that the worker never heard of.
  // With `warns`, the job's warning takes the place of TERM.
  z.object({ type: z.literal('kill'), ...attemptKey, warns: z.boolean().optional() }),
  // (2) An attempt's signals are numbered from 1, and each is delivered once however often it is sent.
  z.object({ type: z.literal('signal'), ...attemptKey, number: z.int(), ...signalSchema.shape }),
  // (2)
  z.object({ type: z.literal('callStep'), request: z.int(), ...attemptKey, call: stepCallSchema }),
  // Replaces the limit, which still counts from the start. It may be repeated, and may name an attempt that has ended.
  z.object({ type: z.literal('timeLimit'), ...attemptKey, timeLimitMs: z.int().nullable() }),
  z.object({ type: z.literal('applied') }),
  z.object({ type: z.literal('readOutput'), request: z.int(), ...outputRequestSchema.shape }),
]);

export type AttemptKey = z.infer<typeof attemptKeySchema>;
export type Excess = z.infer<typeof excessSchema>;
export type WorkerFact = z.infer<typeof workerFactSchema>;
export type JobText = z.infer<typeof jobTextSchema>;
export type Launch = z.infer<typeof launchSchema>;
export type FromWorker = z.infer<typeof fromWorkerSchema>;
export type ToWorker = z.infer<typeof toWorkerSchema>;
export type WorkerHello = Extract<FromWorker, { type: 'hello' }>;
