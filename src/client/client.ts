import type { Job, JobSpec, JobUpdate } from '../protocol/jobs.js';
import type { InputOf, OperationName, OutputOf } from '../protocol/operations.js';
import type { Pool, Queue, QueueSettings } from '../protocol/queues.js';
import type { SignalName, SignalTarget } from '../protocol/signals.js';
import type { Status } from '../protocol/status.js';
import type { Worker } from '../protocol/workers.js';
import { type AttachedJob, allocate } from './attached-job.js';
import {
  followLogs,
  readLogs,
  waitForJob,
  watchEvents,
  type LogOptions,
  type WaitOptions,
  type Watch,
  type WatchOptions,
} from './following.js';
import type { CallOptions, Invoke } from './invoke.js';
import { type StepOptions, type Step, startStep } from './step.js';

/** Whatever fails here fails with an `XceError`. */
export interface Client {
  /** Any operation of the API, by name. */
  call<Name extends OperationName>(name: Name, input: InputOf<Name>, options?: CallOptions): Promise<OutputOf<Name>>;
  /** The view of one reachable controller. Needs no leader. */
  status(options?: CallOptions): Promise<Status>;

  /** A variable that is undefined is left out, so `env` may be `process.env`. */
  submit(
    spec: Omit<JobSpec, 'env'> & { env?: Record<string, string | undefined> },
    options?: CallOptions,
  ): Promise<OutputOf<'submit'>>;
  getJob(id: string, options?: CallOptions): Promise<Job>;
  listJobs(query?: InputOf<'listJobs'>, options?: CallOptions): Promise<OutputOf<'listJobs'>>;
  /** An array's tasks by index, whether or not they have started. */
  listTasks(
    id: string,
    query?: Omit<InputOf<'listTasks'>, 'id'>,
    options?: CallOptions,
  ): Promise<OutputOf<'listTasks'>>;
  cancel(id: string, options?: CallOptions): Promise<Job>;
  hold(id: string, options?: CallOptions): Promise<Job>;
  release(id: string, options?: CallOptions): Promise<Job>;
  /** Runs a failed or cancelled job or task again under the same id, or an array's failed tasks. */
  retry(id: string, options?: CallOptions & { readonly changes?: JobUpdate }): Promise<Job>;
  /** To a running job or task, or to an array's running tasks. */
  signal(id: string, signal: SignalName, options?: CallOptions & { readonly to?: SignalTarget }): Promise<Job>;
  /** Stops it gracefully. It then waits again under the same id, at no cost in retries. */
  requeue(id: string, options?: CallOptions & { readonly hold?: boolean }): Promise<Job>;
  /** Starts ranks in a running job. Their input and output carry on through any outage. */
  run(id: string, options: StepOptions): Promise<Step>;
  /** Submits a job that only holds its workers for this client's steps, and ends if this client is gone. */
  allocate(spec: JobSpec, options?: CallOptions): Promise<AttachedJob>;
  /** Null lifts a limit. */
  update(id: string, changes: JobUpdate, options?: CallOptions): Promise<Job>;
  /** CPU and GPU hours by owner and queue. */
  usage(query?: InputOf<'usage'>, options?: CallOptions): Promise<OutputOf<'usage'>>;
  /** The job once it has ended. Outlasts any outage. */
  wait(id: string, options?: WaitOptions): Promise<Job>;
  /** Of a job or a task. An array has no output of its own. */
  logs(id: string, options?: LogOptions): AsyncIterable<Uint8Array>;
  /** Events in order, with no gap and no repeat. Outlasts any outage; throws `cursor_expired` if it falls behind. */
  watch(options?: WatchOptions): Watch;

  listQueues(options?: CallOptions): Promise<OutputOf<'listQueues'>>;
  createQueue(name: string, settings?: QueueSettings, options?: CallOptions): Promise<Queue>;
  updateQueue(name: string, settings: QueueSettings, options?: CallOptions): Promise<Queue>;
  openQueue(name: string, options?: CallOptions): Promise<Queue>;
  closeQueue(name: string, options?: CallOptions): Promise<Queue>;
  pauseQueue(name: string, options?: CallOptions): Promise<Queue>;
  resumeQueue(name: string, options?: CallOptions): Promise<Queue>;
  deleteQueue(name: string, options?: CallOptions): Promise<OutputOf<'deleteQueue'>>;

  listPools(options?: CallOptions): Promise<OutputOf<'listPools'>>;
  /** Creates the pool if there is none. */
  setPool(name: string, count: number, options?: CallOptions): Promise<Pool>;
  deletePool(name: string, options?: CallOptions): Promise<OutputOf<'deletePool'>>;

  /** With the attempts that it holds. */
  getWorker(name: string, options?: CallOptions): Promise<OutputOf<'getWorker'>>;
  listWorkers(options?: CallOptions): Promise<OutputOf<'listWorkers'>>;
  /** A `reason` is shown in lists, and needs level 2. */
  drainWorker(name: string, options?: CallOptions & { readonly reason?: string }): Promise<Worker>;
  resumeWorker(name: string, options?: CallOptions): Promise<Worker>;
  removeWorker(name: string, options?: CallOptions): Promise<OutputOf<'removeWorker'>>;

  /** Resolves once the newcomer is a learner. It becomes a voter by itself when it has caught up. */
  addMember(name: string, address: string, options?: CallOptions): Promise<OutputOf<'addMember'>>;
  removeMember(name: string, options?: CallOptions): Promise<OutputOf<'removeMember'>>;
  /** To the named voter, or else to the one that is furthest along. */
  transferLeadership(name?: string, options?: CallOptions): Promise<OutputOf<'transferLeadership'>>;
  /** Raises the feature level, or names the members that are too old for that. There is no way back. */
  upgradeCluster(options?: CallOptions): Promise<OutputOf<'upgradeCluster'>>;

  /** The answer is the only place where the token itself appears. */
  createToken(grant: InputOf<'createToken'>, options?: CallOptions): Promise<OutputOf<'createToken'>>;
  listTokens(options?: CallOptions): Promise<OutputOf<'listTokens'>>;
  /** Also closes the connections that use it. */
  revokeToken(id: string, options?: CallOptions): Promise<OutputOf<'revokeToken'>>;

  /** Fails the calls that are unanswered, and lets the process exit. */
  close(): Promise<void>;
}

export function createClient(invoke: Invoke, close: () => void): Client {
  return {
    call: (name, input, options) => invoke(name, input, options),
    status: (options) => invoke('status', {}, options),

    submit: (spec, options) => invoke('submit', spec as JobSpec, options),
    getJob: (id, options) => invoke('getJob', { id }, options),
    listJobs: (query = {}, options) => invoke('listJobs', query, options),
    listTasks: (id, query, options) => invoke('listTasks', { ...query, id }, options),
    cancel: (id, options) => invoke('cancel', { id }, options),
    hold: (id, options) => invoke('hold', { id }, options),
    release: (id, options) => invoke('release', { id }, options),
    retry: (id, options) => invoke('retry', { ...options?.changes, id }, options),
    signal: (id, signal, options) => invoke('signal', { id, signal, to: options?.to }, options),
    requeue: (id, options) => invoke('requeue', { id, hold: options?.hold }, options),
    run: (id, options) => startStep(invoke, id, options),
    allocate: (spec, options) => allocate(invoke, spec, options),
    update: (id, changes, options) => invoke('update', { ...changes, id }, options),
    usage: (query = {}, options) => invoke('usage', query, options),
    wait: (id, options) => waitForJob(invoke, id, options),
    logs: (id, options = {}) => (options.follow ? followLogs : readLogs)(invoke, id, options),
    watch: (options) => watchEvents(invoke, options),

    listQueues: (options) => invoke('listQueues', {}, options),
    createQueue: (name, settings, options) => invoke('createQueue', { ...settings, name }, options),
    updateQueue: (name, settings, options) => invoke('updateQueue', { ...settings, name }, options),
    openQueue: (name, options) => invoke('openQueue', { name }, options),
    closeQueue: (name, options) => invoke('closeQueue', { name }, options),
    pauseQueue: (name, options) => invoke('pauseQueue', { name }, options),
    resumeQueue: (name, options) => invoke('resumeQueue', { name }, options),
    deleteQueue: (name, options) => invoke('deleteQueue', { name }, options),

    listPools: (options) => invoke('listPools', {}, options),
    setPool: (name, count, options) => invoke('setPool', { name, count }, options),
    deletePool: (name, options) => invoke('deletePool', { name }, options),

    getWorker: (name, options) => invoke('getWorker', { name }, options),
    listWorkers: (options) => invoke('listWorkers', {}, options),
    drainWorker: (name, options) => invoke('drainWorker', { name, reason: options?.reason }, options),
    resumeWorker: (name, options) => invoke('resumeWorker', { name }, options),
    removeWorker: (name, options) => invoke('removeWorker', { name }, options),

    addMember: (name, address, options) => invoke('addMember', { name, address }, options),
    removeMember: (name, options) => invoke('removeMember', { name }, options),
    transferLeadership: (name, options) => invoke('transferLeadership', { name }, options),
    upgradeCluster: (options) => invoke('upgradeCluster', {}, options),

    createToken: (grant, options) => invoke('createToken', grant, options),
    listTokens: (options) => invoke('listTokens', {}, options),
    revokeToken: (id, options) => invoke('revokeToken', { id }, options),

    close: () => Promise.resolve(close()),
  };
}
