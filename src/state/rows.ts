import type { StopState } from '../machines/stop.js';
import type { JobState } from '../protocol/job-states.js';
import type { JobSpec, JobUpdate, Usage } from '../protocol/jobs.js';
import type { Lines } from '../protocol/lines.js';
import type { QueuePolicy } from '../protocol/queues.js';
import type { Role } from '../protocol/roles.js';
import type { Signal } from '../protocol/signals.js';
import type { Capacity, Containment, Traits } from '../protocol/workers.js';

// Times are milliseconds since 1970, taken from entries.

/**
 * `{ ...row, ...changes }`, for the paths that every attempt takes. V8 gives each spread of a spread a new hidden class,
 * which makes the copy and all its readers several times slower.
 */
export function changed<Row extends object>(
  row: Row,
  changes: NoInfer<Partial<Row>>,
  more?: NoInfer<Partial<Row>>,
): Row {
  return Object.assign({}, row, changes, more);
}

/** The one row about the cluster itself. A cluster at level 1 has none. */
export interface ClusterRow {
  readonly level: number;
  /** The sum of all jumps of the cluster's clock. A timestamp minus the sum at that moment is unaffected by jumps. */
  readonly steppedMs: number;
  /** The most recent jumps, oldest first. */
  readonly steps: readonly ClockStep[];
}

export interface ClockStep {
  /** The time just after the jump. */
  readonly at: number;
  readonly byMs: number;
}

/** A spec as a controller holds it. A large array's `lines` stay unparsed JSON, in a `Lines`. */
export interface StoredSpec extends Omit<JobSpec, 'array'> {
  array?: Omit<NonNullable<JobSpec['array']>, 'lines'> & { lines?: readonly string[] | Lines };
}

/** The parts of a submit that come from its shell or tool, and so are the same for job after job. */
export type Environment = Pick<JobSpec, 'env' | 'envPatterns' | 'context'>;

/** What was submitted. It never changes. */
export interface JobRow {
  readonly id: number;
  readonly lsn: number;
  readonly at: number;
  readonly owner: string;
  readonly key: string;
  readonly spec: Omit<StoredSpec, keyof Environment>;
  readonly environment?: string;
  /** Its environment has patterns, which an older worker would not expand. */
  readonly hasPatterns?: true;
}

/** Equal environments are stored once, under their hash. From level 2 on, a row can hold just a difference. */
export interface EnvironmentRow extends Omit<Environment, 'env'> {
  readonly hash: string;
  readonly variables?: Readonly<Record<string, string>>;
  /** The environment that supplies all other variables but those that are `unset`. It has no base itself. */
  readonly base?: string;
  readonly unset?: readonly string[];
}

export interface Ending {
  readonly lsn: number;
  readonly at: number;
  readonly reason: string | null;
  readonly message: string | null;
  readonly exitCode: number | null;
  readonly signal: string | null;
  /** Who cancelled it, from level 2 on. */
  readonly by?: string;
}

/** Those updates of a job that say what it takes, and from which queue. */
export type Resize = Pick<JobUpdate, 'cpus' | 'memoryBytes' | 'gpus' | 'gpuType' | 'queue'>;

/** An attempt's part of one worker. */
export interface Share {
  readonly worker: string;
  readonly incarnation: string;
  readonly gpus: readonly number[];
  /** Only for an exclusive job, which takes all that the worker has. */
  readonly cpus?: number;
}

/** A share, and what its worker has said of it. It is held until `ended`, even if the job has been cancelled. */
export interface Allocation extends Share {
  readonly seen: 'placed' | 'running' | 'ended';
  readonly usage: Usage;
}

/** Why an attempt's processes are being ended, and so how the attempt will end once they are gone. */
export interface Stop {
  readonly state: StopState;
  readonly end: Ending;
  /** The job is to be held when it waits again. */
  readonly hold?: boolean;
}

/** Its own share is that of its first worker. Read all of them with `allocationsOf`. */
export interface Attempt extends Share {
  readonly number: number;
  readonly timeLimitMs: number | null;
  readonly assignedAt: number;
  /** The cluster's `steppedMs` at `assignedAt`. Absent if that was 0. */
  readonly steppedMs?: number;
  readonly startedAt: number | null;
  readonly usage: Usage;
  readonly end: Ending | null;
  /** The rest is of level 2. These are the job's updates as they were at `assignedAt`. */
  readonly resize?: Resize;
  /** Stored only for several workers. When the attempt ends, just their names are kept. */
  readonly allocations?: readonly Allocation[];
  readonly workers?: readonly string[];
  readonly stop?: Stop;
  /** The last few that were sent, numbered from 1. */
  readonly signals?: readonly (Signal & { readonly number: number })[];
  /** How many step numbers it has given out. */
  readonly steps?: number;
}

/** What has become of a job, an array or a task. One to which nothing has happened has no such row. */
export interface ProgressRow {
  readonly id: string;
  readonly state: JobState;
  readonly isHeld: boolean;
  readonly retriesUsed: number;
  /** Oldest first. */
  readonly attempts: readonly Attempt[];
  readonly end: Ending | null;
  /** It has a dependency that is not met yet. */
  readonly isBlocked?: true;
  /** The prerequisite that last caused this job to be cancelled as `dependency-failed`. */
  readonly brokenBy?: number;
  /** When the retry backoff ends. The job cannot start until an `upkeep` entry clears this. */
  readonly notBefore?: number;
  readonly updates?: JobUpdate;
  readonly array?: ArrayProgress;
  /** The rest is of level 2. The job cannot start until an `upkeep` entry has cleared this time. */
  readonly beginsAt?: number;
  /** The time limit in `updates` is its queue's, and not one that its owner named. */
  readonly hasQueuesLimit?: true;
  /** How often `requeueOn` has sent it back. */
  readonly requeues?: number;
  /** The workers on which room is being made for it by preemption. No other job may take that room. */
  readonly claim?: { readonly workers: readonly string[]; readonly resize?: Resize };
}

/** An array's tasks, summed up. A task is expanded, which is to say given a row, when something first happens to it. */
export interface ArrayProgress {
  /** The least index that has no row. */
  readonly next: number | null;
  readonly unexpanded: number;
  readonly areUnexpandedCancelled: boolean;
  /** `counts`, `delayed` (backing off, or held) and `live` (holding a worker) cover only expanded tasks. */
  readonly counts: Readonly<Record<JobState, number>>;
  readonly delayed: number;
  readonly live: number;
  readonly startedAt: number | null;
  readonly usage: Usage;
}

export interface DependencyRow {
  readonly job: number;
  readonly on: number;
  readonly acceptsSuccess: boolean;
  readonly acceptsFailure: boolean;
  /** From level 2 on: it is on this task of the array `on`. */
  readonly task?: number;
  /** From level 2 on: a start is enough. */
  readonly acceptsStart?: true;
}

/** Work on a job's dependants or tasks that is spread over several entries. */
export interface CascadeRow {
  readonly kind:
    | 'tellDependants'
    | 'tellWatchers'
    | 'signalTasks'
    | 'requeueTasks'
    | 'releaseTasks'
    | 'cancelTasks'
    | 'limitTasks'
    | 'retryFailed'
    | 'retryAll'
    | 'revive'
    | 'forgetTasks'
    | 'forgetDependencies';
  readonly job: number;
  /** The LSN of the entry that started the cascade. */
  readonly lsn: number;
  /** The last dependant or task that it has dealt with. */
  readonly after: number;
  /** The task whose watchers are to be told. */
  readonly task?: number;
  /** What is to be done to the tasks that had been assigned by `at`. */
  readonly order?: { readonly at: number; readonly signal?: Signal; readonly hold?: boolean };
}

/** The resources that one owner's ended attempts held in one queue, during one hour. `hour` counts from 1970. */
export interface UsageRow {
  readonly hour: number;
  readonly owner: string;
  readonly queue: string;
  readonly attempts: number;
  readonly cpuMs: number;
  readonly busyCpuMs: number;
  readonly gpuMs: number;
  /** The cluster's `steppedMs` as of the last change, in whole hours, unless that was 0. */
  readonly steppedHours?: number;
  /** From level 2 on, in GiB. */
  readonly memoryMs?: number;
}

export interface PoolRow {
  readonly name: string;
  readonly count: number;
}

export interface QueueRow extends Readonly<Partial<QueuePolicy>> {
  readonly name: string;
  readonly priority: number;
  readonly maxRunning: number | null;
  readonly closed: boolean;
  readonly paused: boolean;
}

export interface WorkerRow extends Readonly<Traits> {
  readonly name: string;
  readonly incarnation: string;
  readonly capacity: Capacity;
  readonly joinedAt: number;
  readonly draining: boolean;
  /** Null unless it is lost now. */
  readonly lostAt: number | null;
  /** This and the fields below exist from level 2 on. A worker may be given only what its own level has. */
  readonly level?: number;
  readonly home?: string;
  readonly containment?: Containment;
  readonly drainReason?: string;
}

export interface TokenRow {
  readonly id: string;
  readonly hash: string;
  readonly owner: string;
  readonly role: Role;
  readonly at: number;
}

/** What a command gave. Ids and LSNs are those of the first application. */
export interface Receipt {
  readonly lsn: number;
  readonly id?: string;
}

/** Remembers an idempotency key that no job's row holds: of a command other than a submit, or of a purged job. */
export interface ReceiptRow extends Receipt {
  readonly owner: string;
  readonly key: string;
  readonly at: number;
  /** Tells a repeat from another command under the same key. */
  readonly request: string;
}
