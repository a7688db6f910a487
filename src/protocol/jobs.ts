import { z } from 'zod';
import { TaskIndexes } from './array-range.js';
import {
  byName,
  checkedBy,
  countSchema,
  cpusSchema,
  durationMsSchema,
  exactTextSchema,
  gpusSchema,
  identifierSchema,
  jobIdSchema,
  listOf,
  parseOrProblem,
  prioritySchema,
  Problem,
  resourcesSchema,
  textSchema,
  timeSchema,
} from './fields.js';
import { resourceLimits } from './job-context.js';
import { jobStates } from './job-states.js';
import { limits } from './limits.js';
import { Lines } from './lines.js';

const variableNameSchema = z.string().regex(/^[^=\0]+$/, 'must not be empty, or hold = or a NUL character');

const maxRunningSchema = z.int().min(1);
const dependenciesSchema = listOf(jobIdSchema, { max: limits.dependencies }).optional();

export const holdsNul = new Problem('must not hold a NUL character');
const plainLinesSchema = listOf(z.string(), { min: 1, max: limits.tasks }).refine(
  (lines) => !lines.some((line) => line.includes('\0')),
  holdsNul.message,
);

/** The lines of a large request are checked as they are read, and come here as `Lines` or as their `Problem`. */
export const linesSchema = checkedBy(plainLinesSchema, (input) => {
  if (input instanceof Lines) return input as unknown as string[];
  return input instanceof Problem ? input : parseOrProblem(plainLinesSchema, input);
});

const arraySchema = z
  .strictObject({
    range: z
      .string()
      .superRefine((range, context) => {
        const indexes = TaskIndexes.parse(range);
        if (typeof indexes === 'string') context.addIssue(indexes);
      })
      .optional(),
    lines: linesSchema.optional(),
    maxRunning: maxRunningSchema.optional(),
  })
  .refine(({ range, lines }) => (range === undefined) !== (lines === undefined), 'needs either a range or lines');

const outputSchema = exactTextSchema
  .min(1)
  .max(4096)
  .refine(
    (pattern) => !/\{(?!(id|task|attempt|name)\})\w*\}/.test(pattern),
    'knows only {id}, {task}, {attempt} and {name}',
  );

const absolutePathSchema = exactTextSchema.startsWith('/', 'must be an absolute path');

/** What makes a job start as it would have in its submitter's shell. A worker of release 1.0.0 ignores it. */
export const jobContextSchema = z.strictObject({
  umask: z.int().min(0).max(0o777).optional(),
  /** Soft limits, in the kernel's units. Null is no limit. */
  limits: z.partialRecord(z.enum(resourceLimits), countSchema.nullable()).optional(),
  /** Where the script was read from. */
  scriptPath: absolutePathSchema.max(4096).optional(),
});

/** What can be changed after the submit. Null lifts a limit. */
export const jobUpdateSchema = z.strictObject({
  priority: prioritySchema.optional(),
  timeLimitMs: durationMsSchema.nullable().optional(),
  maxRunning: maxRunningSchema.nullable().optional(),
});

export const jobSpecSchema = z
  .strictObject({
    command: listOf(exactTextSchema, { min: 1 }).optional(),
    script: exactTextSchema.min(1).optional(),
    args: listOf(exactTextSchema).optional(),
    context: jobContextSchema.optional(),
    name: textSchema.min(1).max(limits.nameLength).optional(),
    queue: identifierSchema.optional(),
    cwd: absolutePathSchema.optional(),
    env: byName(variableNameSchema, exactTextSchema).optional(),
    hold: z.boolean().optional(),
    cpus: cpusSchema.optional(),
    memoryBytes: z.int().min(1).optional(),
    gpus: gpusSchema.optional(),
    resources: resourcesSchema.optional(),
    priority: prioritySchema.optional(),
    timeLimitMs: durationMsSchema.optional(),
    retries: countSchema.max(limits.retries).optional(),
    array: arraySchema.optional(),
    afterOk: dependenciesSchema,
    afterFail: dependenciesSchema,
    afterAny: dependenciesSchema,
    output: outputSchema.optional(),
    error: outputSchema.optional(),
  })
  .refine(
    ({ afterOk, afterFail, afterAny }) =>
      (afterOk?.length ?? 0) + (afterFail?.length ?? 0) + (afterAny?.length ?? 0) <= limits.dependencies,
    `a job has at most ${limits.dependencies} dependencies`,
  )
  .refine(({ command, script }) => !command !== !script, 'a job needs either a command or a script')
  .refine(({ command, args }) => !command || !args, { path: ['args'], message: 'are for a script, not a command' })
  .refine(({ command }) => command?.[0] !== '', { path: ['command'], message: 'the program name is empty' });

export const usageSchema = z.object({ cpuMs: countSchema, maxRssBytes: countSchema });

const outcomeFields = {
  /** Why it waits, or why it ended. */
  reason: z.string().nullable(),
  /** The reason in a sentence, where there is more to say. */
  message: z.string().nullable(),
  exitCode: z.int().nullable(),
  /** A name, such as SIGKILL. */
  signal: z.string().nullable(),
  startedAt: timeSchema.nullable(),
  finishedAt: timeSchema.nullable(),
  usage: usageSchema,
};

const attemptSchema = z.object({ attempt: z.int(), worker: z.string(), assignedAt: timeSchema, ...outcomeFields });

export const jobSchema = z.object({
  id: z.string(),
  name: z.string(),
  queue: z.string(),
  owner: z.string(),
  /** Null for a script. */
  command: z.array(z.string()).nullable(),
  /** A script's arguments. */
  args: z.array(z.string()),
  state: z.enum(jobStates),
  attempt: z.int(),
  worker: z.string().nullable(),
  submittedAt: timeSchema,
  ...outcomeFields,
  cwd: z.string().nullable(),
  cpus: z.int(),
  memoryBytes: z.int().nullable(),
  gpus: z.int(),
  resources: z.record(z.string(), z.int()),
  priority: z.int(),
  timeLimitMs: z.int().nullable(),
  retries: z.int(),
  output: z.string().nullable(),
  error: z.string().nullable(),
  afterOk: z.array(z.string()),
  afterFail: z.array(z.string()),
  afterAny: z.array(z.string()),
  /** These two only for an array. Its exit code, signal and reason are those of the failed task with the least index. */
  array: z.object({ size: z.int(), range: z.string().nullable(), maxRunning: z.int().nullable() }).optional(),
  tasks: z.record(z.enum(jobStates), countSchema).optional(),
  /** Only for a task of an array of lines. */
  line: z.string().optional(),
  attempts: z.array(attemptSchema),
  /** Only `getJob` gives these three, and only to the owner and to administrators. */
  script: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
  context: jobContextSchema.optional(),
});

export type JobSpec = z.infer<typeof jobSpecSchema>;
export type JobContext = z.infer<typeof jobContextSchema>;
export type JobUpdate = z.infer<typeof jobUpdateSchema>;
export type Job = z.infer<typeof jobSchema>;
export type Usage = z.infer<typeof usageSchema>;
