import { z } from 'zod';
import { eventSchema } from './events.js';
import {
  addressSchema,
  countSchema,
  givenTimeSchema,
  identifierSchema,
  idSchema,
  jobIdSchema,
  listOf,
  signalSchema,
  timeSchema,
} from './fields.js';
import { inspectionSchema } from './inspection.js';
import { jobStates } from './job-states.js';
import { jobSchema, jobSpecSchema, jobUpdateSchema } from './jobs.js';
import { limits } from './limits.js';
import { outputChunkSchema, outputStreamSchema } from './output.js';
import { poolSchema, queueSchema, queueSettingsSchema } from './queues.js';
import { memberStatusSchema, statusSchema } from './status.js';
import { telemetrySchema } from './telemetry.js';
import { secretOwner, type Role } from './roles.js';
import { roleSchema, tokenSchema } from './tokens.js';
import { allocationSchema, workerSchema } from './workers.js';
import { stepCallSchema, stepAnswerSchema } from './steps.js';

/**
 * A `command` changes state, runs on the leader and carries an idempotency key. A `read` runs on the leader, or
 * anywhere if it is stale. A `local` call is answered by whichever controller receives it.
 */
export type OperationKind = 'command' | 'read' | 'local';

export interface Operation<Input extends z.ZodType = z.ZodType, Output extends z.ZodType = z.ZodType> {
  readonly kind: OperationKind;
  /** The least role that may call it. */
  readonly role: Exclude<Role, 'worker'>;
  /** A method and a path under /v1. Input that is not in the path is the body of a POST, or the query of a GET. */
  readonly route: `${'GET' | 'POST'} /${string}`;
  readonly summary: string;
  readonly input: Input;
  readonly output: Output;
}

function row(kind: OperationKind) {
  return <Input extends z.ZodType, Output extends z.ZodType>(
    role: Operation['role'],
    route: Operation['route'],
    summary: string,
    input: Input,
    output: Output,
  ): Operation<Input, Output> => ({ kind, role, route, summary, input, output });
}
const [command, read, local] = [row('command'), row('read'), row('local')];

const nothing = z.strictObject({});
const oneJob = z.strictObject({ id: idSchema });
const oneToken = z.strictObject({ id: z.string().regex(/^[\da-f]{16}$/, 'must be the id of a token') });
const named = z.strictObject({ name: identifierSchema });
const configured = named.extend(queueSettingsSchema.shape);
const members = z.object({ members: z.array(memberStatusSchema) });
const jobPage = z.object({ jobs: z.array(jobSchema), next: z.string().nullable() });
const pageSize = z.int().min(1).max(limits.pageSize);
const waitMs = countSchema.max(limits.longPollMs);
const pools = z.object({ pools: z.array(poolSchema) });
const jobQuery = z.strictObject({
  state: z.enum(jobStates).optional(),
  /** Any of these. In a URL, with commas between them. */
  states: listOf(z.enum(jobStates), { min: 1, max: jobStates.length }).optional(),
  queue: identifierSchema.optional(),
  owner: identifierSchema.optional(),
  name: z.string().max(limits.nameLength).optional(),
  /** It has had an attempt there. */
  worker: identifierSchema.optional(),
  /** Submitted then or later. */
  since: givenTimeSchema.optional(),
  /** It has an unmet dependency on this job. */
  waitsFor: jobIdSchema.optional(),
  /** `ended` gives the last thousand jobs to end, the latest first. */
  order: z.enum(['oldest', 'newest', 'ended']).optional(),
  limit: pageSize.optional(),
  after: jobIdSchema.optional(),
});

/** Every operation, under the one name that it has in every layer. */
export const operations = {
  status: local('viewer', 'GET /status', "This controller's own view", nothing, statusSchema),
  telemetry: local(
    'viewer',
    'GET /telemetry',
    "This controller's counters, latencies and actors",
    nothing,
    telemetrySchema,
  ),
  inspect: local(
    'admin',
    'GET /inspect',
    "This controller's actors and then, given the last `cursor`, their steps since",
    z.strictObject({ cursor: z.string().max(limits.keyLength).optional() }),
    inspectionSchema,
  ),

  submit: command(
    'user',
    'POST /jobs',
    'Submit a job',
    jobSpecSchema,
    z.object({
      id: z.string(),
      lsn: z.int(),
      /** Says so, if no worker of the cluster could run it. */
      notice: z.string().optional(),
    }),
  ),
  getJob: read('viewer', 'GET /jobs/:id', 'Show a job', oneJob, jobSchema),
  listJobs: read(
    'viewer',
    'GET /jobs',
    'List jobs by id. A page may be short; only a null `next` ends the list',
    jobQuery,
    jobPage,
  ),
  listJobFields: read(
    'viewer',
    'GET /job-fields',
    'List only some fields of jobs, as a row of values for each, in much longer pages',
    jobQuery.extend({
      fields: listOf(jobSchema.keyof(), { min: 1, max: 64 }),
      limit: z.int().min(1).max(limits.fieldsPageSize).optional(),
    }),
    z.object({ rows: z.array(z.array(z.unknown())), next: z.string().nullable() }),
  ),
  listTasks: read(
    'viewer',
    'GET /jobs/:id/tasks',
    "List an array's tasks by index, whether or not they have started",
    z.strictObject({
      id: jobIdSchema,
      ...jobQuery.pick({ state: true, states: true, worker: true }).shape,
      limit: pageSize.optional(),
      after: idSchema.optional(),
    }),
    jobPage,
  ),
  mapTasks: read(
    'viewer',
    'GET /jobs/:id/task-map',
    "Count an array's tasks by state, in at most `cells` equal stretches of its indexes",
    z.strictObject({ id: jobIdSchema, cells: pageSize }),
    z.object({
      cells: z.array(z.object({ first: z.int(), last: z.int(), tasks: z.record(z.enum(jobStates), countSchema) })),
    }),
  ),
  awaitJob: read(
    'viewer',
    'GET /jobs/:id/wait',
    'Show a job once it has ended, or as it is after `waitMs`',
    oneJob.extend({ waitMs: waitMs.optional() }),
    jobSchema,
  ),
  readOutput: read(
    'viewer',
    'GET /jobs/:id/output',
    'Read a piece of the output of one attempt, by default the latest',
    oneJob.extend({
      attempt: z.int().min(1).optional(),
      offset: countSchema.optional(),
      stream: outputStreamSchema.optional(),
    }),
    outputChunkSchema.extend({
      attempt: z.int(),
      /** The attempt had ended before this was read, so `size` is final. */
      ended: z.boolean(),
    }),
  ),
  cancel: command('user', 'POST /jobs/:id/cancel', 'Cancel a job', oneJob, jobSchema),
  hold: command('user', 'POST /jobs/:id/hold', 'Keep a pending job from starting', oneJob, jobSchema),
  release: command('user', 'POST /jobs/:id/release', 'Let a held job start', oneJob, jobSchema),
  retry: command(
    'user',
    'POST /jobs/:id/retry',
    "Run a failed or cancelled job again, or an array's failed tasks, with any changes that `update` takes",
    jobUpdateSchema.extend({ id: idSchema }),
    jobSchema,
  ),
  update: command(
    'user',
    'POST /jobs/:id/update',
    "Change a job's priority, time limit, throttle or name, or the size, queue or begin of one that is not running",
    jobUpdateSchema.extend({ id: jobIdSchema }),
    jobSchema,
  ),
  signal: command(
    'user',
    'POST /jobs/:id/signal',
    "Send a signal to a running job, or to an array's running tasks",
    oneJob.extend(signalSchema.shape),
    jobSchema,
  ),
  requeue: command(
    'user',
    'POST /jobs/:id/requeue',
    "Stop a running job, or an array's running tasks, and have it wait again at no cost in retries",
    oneJob.extend({ hold: z.boolean().optional() }),
    jobSchema,
  ),
  finish: command(
    'user',
    'POST /jobs/:id/finish',
    'End an attached job with this result',
    oneJob.extend({ exitCode: z.int().min(0).max(255) }),
    jobSchema,
  ),
  startStep: command(
    'user',
    'POST /jobs/:id/steps',
    'Take the next step number of a running job',
    oneJob,
    z.object({ attempt: z.int(), step: z.int() }),
  ),
  callStep: read(
    'user',
    'POST /jobs/:id/steps/call',
    "Start a step's ranks on one worker, give them input, and take their output",
    stepCallSchema.extend({ id: idSchema, attempt: z.int().min(1), worker: identifierSchema }),
    stepAnswerSchema,
  ),
  usage: read(
    'viewer',
    'GET /usage',
    'Sum what ended attempts held, by owner and queue, over the whole hours that a period touches',
    z.strictObject({
      since: givenTimeSchema.optional(),
      until: givenTimeSchema.optional(),
      /** Gives a row for each period of this many hours, counted from `since`. */
      everyHours: z.int().min(1).optional(),
      owner: identifierSchema.optional(),
      queue: identifierSchema.optional(),
    }),
    z.object({
      usage: z.array(
        z.object({
          owner: z.string(),
          queue: z.string(),
          /** Where its period begins, with `everyHours`. */
          from: timeSchema.optional(),
          attempts: countSchema,
          /** Held, whether or not they were busy. */
          cpuHours: z.number(),
          busyCpuHours: z.number(),
          gpuHours: z.number(),
        }),
      ),
    }),
  ),

  listQueues: read('viewer', 'GET /queues', 'List queues', nothing, z.object({ queues: z.array(queueSchema) })),
  createQueue: command('admin', 'POST /queues', 'Create a queue', configured, queueSchema),
  updateQueue: command(
    'admin',
    'POST /queues/:name/update',
    "Change a queue's priority, limit or policy",
    configured,
    queueSchema,
  ),
  openQueue: command('admin', 'POST /queues/:name/open', 'Accept submits to a queue', named, queueSchema),
  closeQueue: command('admin', 'POST /queues/:name/close', 'Refuse submits to a queue', named, queueSchema),
  pauseQueue: command('admin', 'POST /queues/:name/pause', 'Start nothing from a queue', named, queueSchema),
  resumeQueue: command('admin', 'POST /queues/:name/resume', 'Start jobs from a paused queue', named, queueSchema),
  deleteQueue: command('admin', 'POST /queues/:name/delete', 'Delete a queue that has no unfinished job', named, named),

  listPools: read('viewer', 'GET /pools', 'List pools', nothing, pools),
  setPool: command(
    'admin',
    'POST /pools/:name/set',
    'Create a pool, or change its count',
    named.extend({ count: countSchema.max(1e9) }),
    poolSchema,
  ),
  deletePool: command('admin', 'POST /pools/:name/delete', 'Delete a pool', named, named),

  getWorker: read(
    'viewer',
    'GET /workers/:name',
    'Show a worker, and the attempts that it holds',
    named,
    workerSchema.extend({ allocations: z.array(allocationSchema) }),
  ),
  listWorkers: read('viewer', 'GET /workers', 'List workers', nothing, z.object({ workers: z.array(workerSchema) })),
  drainWorker: command(
    'admin',
    'POST /workers/:name/drain',
    'Give a worker no new jobs',
    named.extend({ reason: z.string().min(1).max(limits.nameLength).optional() }),
    workerSchema,
  ),
  resumeWorker: command('admin', 'POST /workers/:name/resume', 'Give a drained worker jobs again', named, workerSchema),
  removeWorker: command('admin', 'POST /workers/:name/remove', 'Forget a worker that has been stopped', named, named),

  addMember: command(
    'admin',
    'POST /members',
    'Add a controller as a learner, which becomes a voter once it has caught up',
    named.extend({ address: addressSchema }),
    members,
  ),
  removeMember: command('admin', 'POST /members/:name/remove', 'Remove a controller', named, members),
  transferLeadership: command(
    'admin',
    'POST /leader',
    'Hand leadership to the named voter, or to the one furthest along',
    named.partial(),
    z.object({ leader: z.string() }),
  ),
  upgradeCluster: command(
    'admin',
    'POST /upgrade',
    'Raise the feature level to the newest that the leader knows, if every member knows it',
    nothing,
    z.object({ level: z.int() }),
  ),
  readBackup: read(
    'admin',
    'GET /backup',
    'Read a consistent backup: first with no input, then with its `handle` and `index` 1, 2, … until `isLast`',
    z.strictObject({ handle: z.string().optional(), index: countSchema.optional() }),
    z.object({ handle: z.string(), data: z.base64(), isLast: z.boolean() }),
  ),

  whoAmI: local(
    'viewer',
    'GET /whoami',
    "The caller's owner and role",
    nothing,
    z.object({ owner: z.string(), role: roleSchema }),
  ),
  createToken: command(
    'admin',
    'POST /tokens',
    'Make a token, which is shown only in this answer',
    z.strictObject({
      owner: identifierSchema.refine((owner) => owner !== secretOwner, `${secretOwner} stands for the cluster secret`),
      role: roleSchema,
    }),
    tokenSchema.extend({ token: z.string() }),
  ),
  listTokens: read('admin', 'GET /tokens', 'List tokens', nothing, z.object({ tokens: z.array(tokenSchema) })),
  revokeToken: command(
    'admin',
    'POST /tokens/:id/revoke',
    'Revoke a token, and end its connections',
    oneToken,
    oneToken,
  ),

  listEvents: read(
    'viewer',
    'GET /events',
    'List applied events from an LSN on, or the `last` few, or else from now; waits `waitMs` if there is none',
    z.strictObject({ from: countSchema.optional(), last: pageSize.optional(), waitMs: waitMs.optional() }),
    z.object({
      events: z.array(eventSchema),
      /** The next call's `from`. A page never splits the events of one entry. */
      next: z.int(),
    }),
  ),
} as const;

export type OperationName = keyof typeof operations;
export type InputOf<Name extends OperationName> = z.infer<(typeof operations)[Name]['input']>;
export type OutputOf<Name extends OperationName> = z.infer<(typeof operations)[Name]['output']>;
