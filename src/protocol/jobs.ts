import { z } from 'zod';
import { TaskIndexes } from './array-range.js';
import {
  byName,
  checkedBy,
  countSchema,
  cpusSchema,
  durationMsSchema,
  exactTextSchema,
  givenTimeSchema,
  gpusSchema,
  identifierSchema,
  idSchema,
  labelSchema,
  listOf,
  parseOrProblem,
  prioritySchema,
  Problem,
  requirementSchema,
  resourcesSchema,
  signalSchema,
  textSchema,
  timeSchema,
} from './fields.js';
import { hasUnknownField, patternFields, resourceLimits } from './job-context.js';
import { jobStates } from './job-states.js';
import { limits } from './limits.js';
import { Lines } from './lines.js';

export const variableNameSchema = z.string().regex(/^[^=\0]+$/, 'must not be empty, or hold = or a NUL character');

const maxRunningSchema = z.int().min(1);
const dependenciesSchema = listOf(idSchema, { max: limits.dependencies }).optional();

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
    /** Each task also takes an id of its own, as `number`, from those that follow the array's. */
    numbered: z.boolean().optional(),
  })
  .refine(({ range, lines }) => (range === undefined) !== (lines === undefined), 'needs either a range or lines');

const patternSchema = exactTextSchema
  .max(4096)
  .refine((pattern) => !hasUnknownField(pattern), `knows only ${patternFields.map((name) => `{${name}}`).join(', ')}`);

export const outputSchema = patternSchema.min(1);

/** Variables whose values are patterns. One that comes out empty is not set. */
export const envPatternsSchema = byName(variableNameSchema, patternSchema, { max: 256 });

export const absolutePathSchema = exactTextSchema.startsWith('/', 'must be an absolute path');

/** What makes a job start as it would have in its submitter's shell. A worker of release 1.0.0 ignores it. */
export const jobContextSchema = z.strictObject({
  umask: z.int().min(0).max(0o777).optional(),
  /** Soft limits, in the kernel's units. Null is no limit. */
  limits: z.partialRecord(z.enum(resourceLimits), countSchema.nullable()).optional(),
  /** Where the script was read from. */
  scriptPath: absolutePathSchema.max(4096).optional(),
});

const nameSchema = textSchema.min(1).max(limits.nameLength);
const workerNamesSchema = listOf(identifierSchema, { min: 1, max: limits.workers });

/** Notes that the cluster only keeps, such as an account or a comment. */
const labelsSchema = byName(identifierSchema, textSchema.max(4096), { max: 64 });

/** A signal that comes some time before the time limit, and in place of TERM when the job is preempted. */
export const warningSchema = signalSchema.extend({ beforeMs: countSchema });

/** The ends after which a job runs again at no cost in retries. A number is an exit code. */
const requeueCauseSchema = z.union([z.enum(['time-limit', 'worker-lost']), z.int().min(1).max(255)]);

const mailSchema = z.strictObject({
  // It becomes an argument of a program, which must not take it for an option, a file or a pipe.
  to: z
    .string()
    .max(512)
    .regex(/^\w[\w.%+=@'-]*(,\w[\w.%+=@'-]*)*$/, 'must be addresses, such as kim@example.org'),
  on: listOf(z.enum(['start', 'end', 'fail', 'requeue']), { min: 1, max: 4 }).optional(),
});

/** What can be changed after the submit. Null lifts a limit. */
export const jobUpdateSchema = z.strictObject({
  priority: prioritySchema.optional(),
  timeLimitMs: durationMsSchema.nullable().optional(),
  maxRunning: maxRunningSchema.nullable().optional(),
  name: nameSchema.optional(),
  /** Replaces all of them. */
  labels: labelsSchema.optional(),
  /** The rest only while the job does not run. An array's running tasks keep what they have. */
  cpus: cpusSchema.optional(),
  memoryBytes: z.int().min(1).nullable().optional(),
  gpus: gpusSchema.optional(),
  gpuType: labelSchema.nullable().optional(),
  queue: identifierSchema.optional(),
  beginAt: givenTimeSchema.nullable().optional(),
});

export const jobSpecSchema = z
  .strictObject({
    command: listOf(exactTextSchema, { min: 1 }).optional(),
    script: exactTextSchema.min(1).optional(),
    args: listOf(exactTextSchema).optional(),
    context: jobContextSchema.optional(),
    name: nameSchema.optional(),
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
    /** Empties the chosen files at the start of each attempt. Otherwise output is appended. */
    truncate: z.boolean().optional(),
    envPatterns: envPatternsSchema.optional(),
    labels: labelsSchema.optional(),
    /** How many workers it runs on. CPUs, memory, GPUs and workers' resources are for each. */
    nodes: z.int().min(1).max(limits.nodes).optional(),
    ranksPerNode: z.int().min(1).max(limits.ranksPerNode).optional(),
    /** Its command is not run. It holds its workers for a caller's steps, until `finish` or until that caller is gone. */
    attached: z.boolean().optional(),
    gpuType: labelSchema.optional(),
    exclusive: z.boolean().optional(),
    require: listOf(requirementSchema, { max: limits.labels }).optional(),
    on: workerNamesSchema.optional(),
    notOn: workerNamesSchema.optional(),
    beginAt: givenTimeSchema.optional(),
    /** From TERM to KILL. */
    graceMs: countSchema.max(limits.graceMs).optional(),
    warning: warningSchema.optional(),
    requeueOn: listOf(requeueCauseSchema, { max: 16 }).optional(),
    /** It is never requeued: a preemption ends it. */
    noRequeue: z.boolean().optional(),
    mail: mailSchema.optional(),
    afterStart: dependenciesSchema,
    /** Waits until its owner's earlier jobs of the same name have ended. */
    singleton: z.boolean().optional(),
  })
  .refine(
    (spec) => dependencyCount(spec) <= limits.dependencies,
    `a job has at most ${limits.dependencies} dependencies`,
  )
  .refine(({ command, script }) => !command !== !script, 'a job needs either a command or a script')
  .refine(({ command, args }) => !command || !args, { path: ['args'], message: 'are for a script, not a command' })
  .refine(({ command }) => command?.[0] !== '', { path: ['command'], message: 'the program name is empty' })
  .refine(({ gpuType, gpus }) => !gpuType || gpus, { path: ['gpuType'], message: 'needs a number of gpus' })
  .refine(({ on, nodes = 1 }) => !on || new Set(on).size >= nodes, {
    path: ['on'],
    message: 'names fewer workers than nodes',
  })
  .refine(({ noRequeue, requeueOn }) => !noRequeue || !requeueOn, {
    path: ['requeueOn'],
    message: 'contradicts noRequeue',
  })
  .refine(({ attached, array }) => !attached || !array, { path: ['attached'], message: 'is not for an array' });

export function dependencyCount(spec: Partial<Record<`after${'Ok' | 'Fail' | 'Any' | 'Start'}`, string[]>>): number {
  const { afterOk, afterFail, afterAny, afterStart } = spec;
  return (afterOk?.length ?? 0) + (afterFail?.length ?? 0) + (afterAny?.length ?? 0) + (afterStart?.length ?? 0);
}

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

const attemptSchema = z.object({
  attempt: z.int(),
  worker: z.string(),
  workers: z.array(z.string()),
  assignedAt: timeSchema,
  ...outcomeFields,
  /** How many steps it has started. */
  steps: countSchema,
});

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
  /** The first of `workers`, where its command runs. */
  worker: z.string().nullable(),
  workers: z.array(z.string()),
  /** Its id as an integer. A task has one of its own only in a `numbered` array, and otherwise its array's. */
  number: z.int(),
  /** Why its processes are being ended, for as long as any is left. */
  stopping: z.string().nullable(),
  cancelledBy: z.string().nullable(),
  /** The latest start that time limits allow, while workers are reserved for it. */
  expectedStartAt: timeSchema.nullable(),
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
  afterStart: z.array(z.string()),
  singleton: z.boolean(),
  nodes: z.int(),
  ranksPerNode: z.int(),
  attached: z.boolean(),
  gpuType: z.string().nullable(),
  exclusive: z.boolean(),
  require: z.array(z.string()),
  on: z.array(z.string()),
  notOn: z.array(z.string()),
  beginAt: timeSchema.nullable(),
  graceMs: z.int().nullable(),
  warning: warningSchema.nullable(),
  requeueOn: z.array(requeueCauseSchema),
  noRequeue: z.boolean(),
  truncate: z.boolean(),
  mail: mailSchema.nullable(),
  labels: z.record(z.string(), z.string()),
  /** These two only for an array. Its exit code, signal and reason are those of the failed task with the least index. */
  array: z.object({ size: z.int(), range: z.string().nullable(), maxRunning: z.int().nullable() }).optional(),
  tasks: z.record(z.enum(jobStates), countSchema).optional(),
  /** Only for a task of an array of lines. */
  line: z.string().optional(),
  attempts: z.array(attemptSchema),
  /** Only `getJob` gives these four, and only to the owner and to administrators. */
  script: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
  envPatterns: z.record(z.string(), z.string()).optional(),
  context: jobContextSchema.optional(),
});

export type JobSpec = z.infer<typeof jobSpecSchema>;
export type JobContext = z.infer<typeof jobContextSchema>;
export type JobUpdate = z.infer<typeof jobUpdateSchema>;
export type Job = z.infer<typeof jobSchema>;
export type Usage = z.infer<typeof usageSchema>;
export type Warning = z.infer<typeof warningSchema>;
