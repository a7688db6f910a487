import type { Controller } from '../actors/controller.js';
import type { ErrorCode } from '../protocol/errors.js';
import { chosenFile } from '../protocol/job-context.js';
import { hasEnded } from '../protocol/job-states.js';
import type { Job } from '../protocol/jobs.js';
import type { InputOf, OperationName, OutputOf } from '../protocol/operations.js';
import type { Queue } from '../protocol/queues.js';
import { refuse, succeed, type Refusal, type Reply, type Result } from '../protocol/result.js';
import type { Worker } from '../protocol/workers.js';
import type { Request } from '../state/entries.js';
import type { WorkerLoad } from '../state/indexes/indexes.js';
import { describeJob, listJobs, listTasks, summarizeJob } from '../state/job-queries.js';
import { attemptNumber, outputFileOf } from '../state/job.js';
import { noSuchJob, noSuchQueue, noSuchWorker } from '../state/missing.js';
import { describeQueue, describeToken, describeWorker, sumUsage } from '../state/queries.js';
import type { Receipt } from '../state/rows.js';
import { Waits } from '../state/waiting.js';
import { deriveToken, hashToken } from './authentication.js';
import type { Exchange } from './exchange.js';
import { anyEvent } from './long-polls.js';

/** An entry, and what to show once it has been applied. */
export interface CommandHandler<Input, Output> {
  request(input: Input, exchange: Exchange): Request;
  /** A refusal that rests on what only the leader knows. A key that has been applied skips it. */
  objection?(input: Input, exchange: Exchange): Refusal | undefined;
  output(input: Input, exchange: Exchange, receipt: Receipt): Result<Output>;
}

/** For a read, called once the state may be read. Most return their answer; one that has to wait uses `reply`. */
export type DirectHandler<Input, Output> = (
  input: Input,
  exchange: Exchange,
  reply: Reply<Output>,
) => Result<Output> | undefined;

export type Handler<Input, Output> = CommandHandler<Input, Output> | DirectHandler<Input, Output>;

function getSummary({ id }: { id: string }, { controller: { state, obstacles } }: Exchange): Result<Job> {
  const job = state.job(id);
  return job ? succeed(summarizeJob(job, new Waits(state, obstacles))) : noSuchJob(state, id);
}

/** Only this shows the environment, so that a wait or a cancel does not print secrets into a build's log. */
function getJob({ id }: { id: string }, exchange: Exchange): Result<Job> {
  const { state, obstacles } = exchange.controller;
  const job = state.job(id);
  return job && exchange.maySeeInside(job.row.owner)
    ? succeed(describeJob(state, job, obstacles))
    : getSummary({ id }, exchange);
}

function getQueue({ name }: { name: string }, { controller: { state } }: Exchange): Result<Queue> {
  const queue = state.index.queues.get(name);
  return queue ? succeed(describeQueue(queue)) : noSuchQueue(name);
}

function workerOf(load: WorkerLoad, controller: Controller): Worker {
  const { name } = load.row;
  return describeWorker(load, controller.hearsWorker(name) ?? true, controller.obstacles.faults.get(name) ?? null);
}

function getWorker({ name }: { name: string }, { controller }: Exchange): Result<Worker> {
  const load = controller.state.index.workers.get(name);
  return load ? succeed(workerOf(load, controller)) : noSuchWorker(name);
}

function byName(one: { name: string }, other: { name: string }): number {
  return one.name < other.name ? -1 : 1;
}

function controlJob(type: 'jobCancel' | 'jobHold' | 'jobRelease' | 'jobRetry'): CommandHandler<{ id: string }, Job> {
  return { request: ({ id }, { caller }) => ({ type, id, isAdmin: caller.role === 'admin' }), output: getSummary };
}

function switchQueue(settings: { closed: boolean } | { paused: boolean }): CommandHandler<{ name: string }, Queue> {
  return { request: ({ name }) => ({ type: 'queueUpdate', name, settings }), output: getQueue };
}

function withMembers(controller: Controller, reply: Reply<OutputOf<'addMember'>>): Reply {
  return (result) => reply(result.ok ? succeed({ members: controller.status().members }) : result);
}

const readOutput: DirectHandler<InputOf<'readOutput'>, OutputOf<'readOutput'>> = (input, exchange, reply) => {
  const { controller } = exchange;
  const { id, offset = 0, stream = 'stdout' } = input;
  const job = controller.state.job(id);
  if (!job) return noSuchJob(controller.state, id);
  const { row, progress } = job;
  if (!exchange.maySeeInside(row.owner)) return refuse('forbidden', `the output of job ${id} is ${row.owner}'s`);
  if (progress.array) return refuse('invalid', `job ${id} is an array, and each of its tasks has its own output`);
  if (stream === 'stderr' && chosenFile(row.spec.error) === undefined)
    return refuse('invalid', `job ${id} has no file of its own for stderr, which is with the rest of its output`);
  const attempt = input.attempt ?? progress.attempts.at(-1)?.number ?? 1;
  const made = progress.attempts.find(({ number }) => number === attempt);
  if (!made && attempt !== attemptNumber(progress)) return refuse('not_found', `job ${id} has no attempt ${attempt}`);
  const ended = made ? made.end !== null : hasEnded(progress.state);
  if (!made || made.startedAt === null) return succeed({ data: '', size: 0, attempt, ended });
  const file = outputFileOf(job, attempt, stream);
  const unread = (code: ErrorCode, message: string): Refusal =>
    refuse(code, file === undefined || message.includes(file) ? message : `${message}; the job wrote to ${file}`);
  if (!controller.state.workers.has(made.worker))
    return unread('not_found', `the worker ${made.worker}, which had the output, is no longer in the cluster`);
  controller.readOutput(made.worker, { id, attempt, offset, stream }, (chunk) =>
    reply(chunk.ok ? succeed({ ...chunk.value, attempt, ended }) : unread(chunk.error.code, chunk.error.message)),
  );
  return undefined;
};

/** What each row of the table of operations does. */
export const handlers: { readonly [Name in OperationName]: Handler<InputOf<Name>, OutputOf<Name>> } = {
  status: (_input, { controller }) => succeed(controller.status()),
  telemetry: (_input, { controller }) => succeed(controller.telemetry()),
  inspect: ({ cursor }, { controller }) => succeed(controller.inspect(cursor)),

  submit: {
    request: (spec) => ({ type: 'jobSubmit', spec }),
    output: (_spec, _exchange, { id = '', lsn }) => succeed({ id, lsn }),
  },
  getJob,
  listJobs: (query, { controller }) => succeed(listJobs(controller.state, query, controller.obstacles)),
  listTasks: (query, { controller: { state, obstacles } }) => {
    const job = state.job(query.id);
    if (!job) return noSuchJob(state, query.id);
    if (!job.progress.array) return refuse('invalid', `job ${query.id} is not an array`);
    if (query.after?.startsWith(`${query.id}_`) === false)
      return refuse('invalid', `after: must be a task of this array, such as "${query.id}_3"`);
    return succeed(listTasks(state, job, query, obstacles));
  },
  awaitJob: ({ id, waitMs = 0 }, exchange, reply) => {
    const job = getSummary({ id }, exchange);
    if (!job.ok || hasEnded(job.value.state) || waitMs === 0) return job;
    exchange.hold(id, waitMs, () => reply(getSummary({ id }, exchange)));
    return undefined;
  },
  readOutput,
  cancel: controlJob('jobCancel'),
  hold: controlJob('jobHold'),
  release: controlJob('jobRelease'),
  retry: controlJob('jobRetry'),
  update: {
    request: ({ id, ...updates }, { caller }) => ({ type: 'jobUpdate', id, isAdmin: caller.role === 'admin', updates }),
    output: getSummary,
  },
  usage: (period, exchange, reply) =>
    void exchange.inSlices(sumUsage(exchange.controller.state, period), (sums) => reply(succeed(sums))),

  listQueues: (_input, { controller }) =>
    succeed({ queues: [...controller.state.index.queues.values()].map(describeQueue).sort(byName) }),
  createQueue: { request: ({ name, ...settings }) => ({ type: 'queueCreate', name, settings }), output: getQueue },
  updateQueue: { request: ({ name, ...settings }) => ({ type: 'queueUpdate', name, settings }), output: getQueue },
  openQueue: switchQueue({ closed: false }),
  closeQueue: switchQueue({ closed: true }),
  pauseQueue: switchQueue({ paused: true }),
  resumeQueue: switchQueue({ paused: false }),
  deleteQueue: { request: ({ name }) => ({ type: 'queueDelete', name }), output: succeed },

  listWorkers: (_input, { controller }) => {
    const loads = [...controller.state.index.workers.values()];
    return succeed({ workers: loads.map((load) => workerOf(load, controller)).sort(byName) });
  },
  drainWorker: {
    request: ({ name, reason }) => ({ type: 'workerDrain', name, draining: true, reason }),
    output: getWorker,
  },
  resumeWorker: { request: ({ name }) => ({ type: 'workerDrain', name, draining: false }), output: getWorker },
  removeWorker: {
    request: ({ name }) => ({ type: 'workerRemove', name }),
    objection: ({ name }, { controller }) =>
      controller.hearsWorker(name)
        ? refuse('conflict', `the worker ${name} is connected, and would join again; stop it first`)
        : undefined,
    output: succeed,
  },

  addMember: (newcomer, { controller, key }, reply) =>
    void controller.consensus.addMember(newcomer, key, withMembers(controller, reply)),
  removeMember: ({ name }, { controller, key }, reply) =>
    void controller.consensus.removeMember(name, key, withMembers(controller, reply)),
  transferLeadership: ({ name }, { controller }, reply) =>
    void controller.consensus.transferLeadership(name, (result) =>
      reply(result.ok ? succeed({ leader: result.value }) : result),
    ),
  upgradeCluster: (_input, { controller }, reply) =>
    void controller.consensus.upgrade((result) => reply(result.ok ? succeed({ level: result.value }) : result)),
  readBackup: (request, { controller }, reply) => void controller.consensus.readBackup(request, reply),

  createToken: {
    request: ({ owner: holder, role }, { key, parts: { random, secret } }) => {
      const id = hashToken(random.id()).slice(0, 16);
      return { type: 'tokenCreate', holder, role, minted: { id, hash: hashToken(deriveToken(secret, key, id)) } };
    },
    output: (_input, { controller, key, parts }, { id = '' }) => {
      const row = controller.state.tokens.get(id);
      if (!row) return refuse('not_found', `the token ${id} has been revoked`);
      controller.consensus.announceCommits();
      return succeed({ ...describeToken(row), token: deriveToken(parts.secret, key, id) });
    },
  },
  listTokens: (_input, { controller }) => succeed({ tokens: [...controller.state.tokens.values()].map(describeToken) }),
  revokeToken: {
    request: ({ id }) => ({ type: 'tokenRevoke', id }),
    output: (input, { controller }) => {
      controller.consensus.announceCommits();
      return succeed(input);
    },
  },

  listEvents: ({ from, last, waitMs = 0 }, exchange, reply) => {
    const { events } = exchange.controller;
    const fromLsn = from ?? (last === undefined ? exchange.appliedOnArrival + 1 : events.startOfLast(last));
    const page = events.read(fromLsn);
    if (!page.ok || page.value.events.length > 0 || waitMs === 0) return page;
    exchange.hold(anyEvent, waitMs, () => reply(events.read(fromLsn)));
    return undefined;
  },
};
