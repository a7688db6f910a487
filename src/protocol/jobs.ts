import { z } from 'zod';
import { countSchema, identifierSchema, textSchema, timeSchema } from './fields.js';
import { jobStates } from './job-states.js';
import { limits } from './limits.js';

const variableNameSchema = z.string().regex(/^[^=\0]+$/);

export const jobSpecSchema = z
  .strictObject({
    command: z.array(textSchema).min(1).optional(),
    script: textSchema.min(1).optional(),
    name: textSchema.min(1).max(limits.nameLength).optional(),
    queue: identifierSchema.optional(),
    cwd: textSchema.startsWith('/', 'must be an absolute path').optional(),
    env: z.record(variableNameSchema, textSchema).optional(),
    hold: z.boolean().optional(),
    cpus: z.int().min(1).max(65_536).optional(),
    retries: countSchema.max(limits.retries).optional(),
  })
  .refine(({ command, script }) => !command !== !script, 'a job needs either a command or a script')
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
  state: z.enum(jobStates),
  attempt: z.int(),
  worker: z.string().nullable(),
  submittedAt: timeSchema,
  ...outcomeFields,
  cwd: z.string().nullable(),
  cpus: z.int(),
  retries: z.int(),
  attempts: z.array(attemptSchema),
  /** These two are left out of lists, and shown only to the owner and to administrators. */
  script: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
});

export type JobSpec = z.infer<typeof jobSpecSchema>;
export type Job = z.infer<typeof jobSchema>;
export type Usage = z.infer<typeof usageSchema>;
