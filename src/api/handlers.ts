import type { Controller } from '../actors/controller.js';
import { hasEnded } from '../protocol/job-states.js';
import type { Job, JobSpec } from '../protocol/jobs.js';
import type { InputOf, OperationName, OutputOf } from '../protocol/operations.js';
import type { Pool, Queue } from '../protocol/queues.js';
import { refuse, type Reply, type Result, succeed } from '../protocol/result.js';
import type { Sliced } from '../protocol/sliced.js';
import type { Worker } from '../protocol/workers.js';
import { demandOf } from '../state/demand.js';
import type { Request } from '../state/entries.js';
import type { WorkerLoad } from '../state/indexes/loads.js';
import { listJobFields, listJobs, listTasks, mapTasks } from '../state/job-queries.js';
import { describeJob, summarizeJob } from '../state/job-views.js';
import type { JobRecord } from '../state/job.js';
import { noSuchJob, noSuchPool, noSuchQueue, noSuchWorker } from '../state/missing.js';
import {
  describeAllocations,
  describePool,
  describeQueue,
  describeToken,
  describeWorker,
  sumUsage,
} from '../state/queries.js';
import type { State } from '../state/state.js';
import { type Obstacles, Waits } from '../state/waiting.js';
import { deriveToken, hashToken } from './authentication.js';
import type { Exchange } from './exchange.js';
import type { CommandHandler, DirectHandler, Handler } from './handler-kinds.js';
import { anyEvent } from './long-polls.js';
import { callStep, readOutput } from './relays.js';

const workersPerSlice = 16;

type WithoutJob<Each> = Each extends { isAdmin: boolean } ? Omit<Each, 'id' | 'isAdmin'> : never;
type JobRequest = WithoutJob<Request>;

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
  return describeWorker(
    controller.state.index,
    load,
    controller.hearsWorker(name) ?? true,
    controller.obstacles.faults.get(name) ?? null,
  );
}

function* listWorkers(controller: Controller): Sliced<Worker[]> {
  const workers: Worker[] = [];
  for (const load of [...controller.state.index.workers.values()])
    if (workers.push(workerOf(load, controller)) % workersPerSlice === 0) yield;
  return workers.sort(byName);
}

function getWorker({ name }: { name: string }, { controller }: Exchange): Result<Worker> {
  const load = controller.state.index.workers.get(name);
  return load ? succeed(workerOf(load, controller)) : noSuchWorker(name);
}

function byName(one: { name: string }, other: { name: string }): number {
  return one.name < other.name ? -1 : 1;
}

/** `describe` gives the entry, but for the job that it is about. */
function controlJob<Input extends { id: string }>(
  describe: (input: Omit<Input, 'id'>) => JobRequest,
): CommandHandler<Input, Job> {
  return { request: ({ id, ...input }, exchange) => requestOn(id, describe(input), exchange), output: getSummary };
}

/** The order of the fields is part of a receipt's fingerprint. */
function requestOn(id: string, { type, ...rest }: JobRequest, { caller }: Exchange): Request {
  return { type, id, isAdmin: caller.role === 'admin', ...rest } as Request;
}

function getPool({ name }: { name: string }, { controller: { state } }: Exchange): Result<Pool> {
  const pool = state.index.pools.get(name);
  return pool ? succeed(describePool(state.index, pool)) : noSuchPool(name);
}

function findArray(state: State, id: string): Result<JobRecord> {
  const job = state.job(id);
  if (!job) return noSuchJob(state, id);
  return job.progress.array ? succeed(job) : refuse('invalid', `job ${id} is not an array`);
}

/** For an answer that takes a while to make. */
function inSlices<Input, Output>(
  make: (state: State, input: Input, obstacles: Obstacles) => Sliced<Output>,
): DirectHandler<Input, Output> {
  return (input, exchange, reply) =>
    void exchange.inSlices(make(exchange.controller.state, input, exchange.controller.obstacles), (output) =>
      reply(succeed(output)),
    );
}

/** Says at once if no worker could run what has just been submitted. */
function noticeOf(spec: JobSpec, { controller: { state }, owner }: Exchange): { notice: string } | undefined {
  if (state.workers.size === 0) return undefined;
  const demand = demandOf({ spec, owner, hasPatterns: spec.envPatterns && true }, undefined);
  const wait = new Waits(state).impossibility(demand);
  return wait && { notice: wait.message };
}

function switchQueue(settings: { closed: boolean } | { paused: boolean }): CommandHandler<{ name: string }, Queue> {
  return { request: ({ name }) => ({ type: 'queueUpdate', name, settings }), output: getQueue };
}

function withMembers(controller: Controller, reply: Reply<OutputOf<'addMember'>>): Reply {
  return (result) => reply(result.ok ? succeed({ members: controller.status().members }) : result);
}

/** What each row of the table of operations does. */
export const handlers: { readonly [Name in OperationName]: Handler<InputOf<Name>, OutputOf<Name>> } = {
  status: (_input, { controller }) => succeed(controller.status()),
  telemetry: (_input, { controller }) => succeed(controller.telemetry()),
  inspect: ({ cursor }, { controller }) => succeed(controller.inspect(cursor)),

  submit: {
    request: (spec) => ({ type: 'jobSubmit', spec }),
    output: (spec, exchange, { id = '', lsn }) => succeed({ id, lsn, ...noticeOf(spec, exchange) }),
  },
  getJob,
  listJobs: inSlices(listJobs),
  listJobFields: inSlices(listJobFields),
  listTasks: (query, exchange, reply) => {
    const { state, obstacles } = exchange.controller;
    const array = findArray(state, query.id);
    if (!array.ok) return array;
    if (query.after?.startsWith(`${query.id}_`) === false)
      return refuse('invalid', `after: must be a task of this array, such as "${query.id}_3"`);
    return void exchange.inSlices(listTasks(state, array.value, query, obstacles), (page) => reply(succeed(page)));
  },
  mapTasks: ({ id, cells }, { controller: { state } }) => {
    const array = findArray(state, id);
    return array.ok ? succeed(mapTasks(state, array.value, cells)) : array;
  },
  awaitJob: ({ id, waitMs = 0 }, exchange, reply) => {
    const job = getSummary({ id }, exchange);
    if (!job.ok || hasEnded(job.value.state) || waitMs === 0) return job;
    exchange.hold(job.value.id, waitMs, () => reply(getSummary({ id }, exchange)));
    return undefined;
  },
  readOutput,
  cancel: controlJob(() => ({ type: 'jobCancel' })),
  hold: controlJob(() => ({ type: 'jobHold' })),
  release: controlJob(() => ({ type: 'jobRelease' })),
  retry: controlJob((updates) => ({
    type: 'jobRetry',
    ...(Object.values(updates).some((value) => value !== undefined) && { updates }),
  })),
  update: controlJob((updates) => ({ type: 'jobUpdate', updates })),
  signal: controlJob((signal) => ({ type: 'jobSignal', signal })),
  requeue: controlJob(({ hold }) => ({ type: 'jobRequeue', hold })),
  finish: controlJob(({ exitCode }) => ({ type: 'jobConclude', exitCode })),
  startStep: {
    request: ({ id }, exchange) => requestOn(id, { type: 'stepStart' }, exchange),
    output: (_input, _exchange, { id = '' }) => {
      const [attempt = 0, step = 0] = id.split('.').map(Number);
      return succeed({ attempt, step });
    },
  },
  callStep,
  usage: inSlices(sumUsage),

  listQueues: (_input, { controller }) =>
    succeed({ queues: [...controller.state.index.queues.values()].map(describeQueue).sort(byName) }),
  createQueue: { request: ({ name, ...settings }) => ({ type: 'queueCreate', name, settings }), output: getQueue },
  updateQueue: { request: ({ name, ...settings }) => ({ type: 'queueUpdate', name, settings }), output: getQueue },
  openQueue: switchQueue({ closed: false }),
  closeQueue: switchQueue({ closed: true }),
  pauseQueue: switchQueue({ paused: true }),
  resumeQueue: switchQueue({ paused: false }),
  deleteQueue: { request: ({ name }) => ({ type: 'queueDelete', name }), output: succeed },

  listPools: (
    _input,
    {
      controller: {
        state: { index },
      },
    },
  ) => succeed({ pools: [...index.pools.values()].map((pool) => describePool(index, pool)).sort(byName) }),
  setPool: { request: ({ name, count }) => ({ type: 'poolSet', name, count }), output: getPool },
  deletePool: { request: ({ name }) => ({ type: 'poolDelete', name }), output: succeed },

  getWorker: ({ name }, { controller }) => {
    const load = controller.state.index.workers.get(name);
    return load
      ? succeed({ ...workerOf(load, controller), allocations: describeAllocations(controller.state, load) })
      : noSuchWorker(name);
  },
  listWorkers: (_input, exchange, reply) =>
    void exchange.inSlices(listWorkers(exchange.controller), (workers) => reply(succeed({ workers }))),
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

  whoAmI: (_input, { caller: { owner, role } }) => succeed({ owner, role }),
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
