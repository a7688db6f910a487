// A step's bytes are not entries. Its caller calls each of its workers through the leader, and every call says how far
// the caller has come in both directions. So a call can be repeated, through any leader, to no further effect.
import { z } from 'zod';
import { countSchema, listOf, exactTextSchema, byName } from './fields.js';
import { absolutePathSchema, variableNameSchema, envPatternsSchema, outputSchema } from './jobs.js';
import { limits } from './limits.js';
import { outputStreamSchema } from './output.js';
import { signalNames } from './signals.js';

const terminalSizeSchema = z.strictObject({ rows: countSchema.max(65_535), columns: countSchema.max(65_535) });

/** The ranks of a step that run on one worker. */
const stepSpecSchema = z.strictObject({
  command: listOf(exactTextSchema, { min: 1 }),
  cwd: absolutePathSchema.optional(),
  env: byName(variableNameSchema, exactTextSchema).optional(),
  envPatterns: envPatternsSchema.optional(),
  /** Their numbers, and how many the step has on all its workers. */
  ranks: listOf(countSchema, { min: 1, max: limits.ranksPerNode }),
  size: z.int().min(1),
  /** The ranks that are given the input. The others read nothing. */
  inputTo: listOf(countSchema, { max: limits.ranksPerNode }),
  /** Gives rank 0 a terminal. */
  terminal: terminalSizeSchema.optional(),
  /** Files for the ranks to write to, in place of the caller. */
  output: outputSchema.optional(),
  error: outputSchema.optional(),
  truncate: z.boolean().optional(),
  /** Which of the job's GPUs on this worker each rank sees, counted from 0. By default all. */
  gpus: listOf(listOf(countSchema, { max: limits.gpus }), { max: limits.ranksPerNode }).optional(),
});

export const stepCallSchema = z.strictObject({
  /** From `startStep`. Step 0 only tells an attached job that its caller is alive. */
  step: countSchema,
  /** Sent until a call has been answered. */
  start: stepSpecSchema.optional(),
  /** How many events the caller has taken. Without it, none is given. */
  taken: countSchema.optional(),
  /** Input from byte `offset` on. */
  input: z.strictObject({ offset: countSchema, data: z.base64(), isEnd: z.boolean() }).optional(),
  resize: terminalSizeSchema.optional(),
  /** Sent once for each `number`, to all the step's processes. */
  signal: z.strictObject({ number: z.int().min(1), signal: z.enum(signalNames) }).optional(),
  /** Ends the ranks as a job is ended: TERM, and KILL after the grace. */
  stop: z.boolean().optional(),
  /** The caller may be silent for this much longer than usual. It stands until it has passed, or another replaces it. */
  absentMs: countSchema.max(limits.callerAbsenceMs).optional(),
  /** How long to wait for an event, or for room for the input. A call for neither waits until the ranks have started. */
  waitMs: countSchema.max(limits.longPollMs).optional(),
});

const stepEventSchema = z.union([
  // The leader only passes `data` on, and checking it would cost as much as that does.
  z.object({ rank: z.int(), stream: outputStreamSchema, data: z.string().meta({ contentEncoding: 'base64' }) }),
  z.object({
    rank: z.int(),
    exitCode: z.int().nullable(),
    signal: z.string().nullable(),
    /** Why it could not be started, if so. */
    problem: z.string().optional(),
  }),
]);

export const stepAnswerSchema = z.object({
  /** Those that follow `taken`. */
  events: z.array(stepEventSchema),
  /** How much input has been accepted. Null once no rank reads it. */
  inputOffset: countSchema.nullable(),
  /** No process is left, and these are the last events. */
  isOver: z.boolean(),
});

export type StepSpec = z.infer<typeof stepSpecSchema>;
export type StepCall = z.infer<typeof stepCallSchema>;
export type StepEvent = z.infer<typeof stepEventSchema>;
export type StepAnswer = z.infer<typeof stepAnswerSchema>;
export type TerminalSize = z.infer<typeof terminalSizeSchema>;
