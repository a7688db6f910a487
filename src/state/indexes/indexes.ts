import { jobStates, type JobState } from '../../protocol/job-states.js';
import { addTo, capacityOf, needOf, fits, raiseTo, type Amounts } from '../amounts.js';
import { isOver, liveAttempt, queueOf, splitId, startable, taskCounts, taskIndexesOf, type JobRecord } from '../job.js';
import type { Attempt, DependencyRow, JobRow, ProgressRow, QueueRow, WorkerRow } from '../rows.js';
import { IdSet, IdSets, Tally, type Sign } from './id-set.js';
import { RecentUse } from './recent-use.js';
import { Shapes } from './shapes.js';

export interface QueueLoad {
  row: QueueRow;
  pending: number;
  running: number;
  /** Jobs and arrays that are not over. */
  unfinished: number;
}

export interface HeldAttempt {
  readonly attempt: Attempt;
  readonly need: Amounts;
  /** False once the job has been cancelled. */
  readonly isWanted: boolean;
}

export interface Backoff {
  readonly since: number;
  readonly notBefore: number;
}

export interface WorkerLoad {
  row: WorkerRow;
  capacity: Amounts;
  readonly used: Amounts;
  /** By the id of the job or task. */
  readonly attempts: Map<string, HeldAttempt>;
}

/** What can be worked out from the tables, kept so that nothing has to scan them. */
export class Indexes {
  readonly jobs = new IdSet();
  readonly jobsByState = Object.fromEntries(jobStates.map((state) => [state, new IdSet()])) as Record<JobState, IdSet>;
  readonly shapes = new Shapes((need) => this.isSatisfiable(need));
  readonly queues = new Map<string, QueueLoad>();
  readonly workers = new Map<string, WorkerLoad>();
  readonly recentUse = new RecentUse();
  /** How many jobs, and other environments, use each environment. */
  readonly environmentUses = new Map<string, number>();
  /** By owner. */
  readonly jobsWithEnvironment = new IdSets<string>();
  /** By array: the tasks that have a row, and those of them that could start, have not ended, and have failed. */
  readonly tasks = new IdSets<number>();
  readonly readyTasks = new IdSets<number>();
  readonly unendedTasks = new IdSets<number>();
  readonly failedTasks = new IdSets<number>();
  /** Unmet dependencies, from either end. */
  readonly dependants = new IdSets<number>();
  readonly prerequisites = new IdSets<number>();
  readonly delayed = new Map<string, Backoff>();
  /** When each job that may be purged ended, earliest first. */
  ended = new Map<number, number>();
  /** How many records, of jobs and of their tasks, a purge of all those would free. */
  endedRecords = 0;
  /** How many tasks of arrays that are under way have no row yet. */
  promisedTasks = 0;
  /** How many tasks have no row yet, of each array that is waiting to begin. */
  readonly waitingArraySizes = new Tally();
  /** The last time at which a job was submitted or ended, or a worker joined. A purge does not lower it. */
  latestAt: number | undefined;
  /** The most of each kind that any worker has had. */
  private readonly largestCapacity: Amounts = new Map();
  private readonly jobsByKey = new Map<string, Map<string, number>>();

  jobWithKey(owner: string, key: string): number | undefined {
    return this.jobsByKey.get(owner)?.get(key);
  }

  isSatisfiable(need: Amounts): boolean {
    if (!fits(need, this.largestCapacity)) return false;
    for (const { row, capacity } of this.workers.values()) if (row.lostAt === null && fits(need, capacity)) return true;
    return false;
  }

  /** Called after loading a snapshot, whose rows are not in the order in which the jobs ended. */
  sortEnded(): void {
    this.ended = new Map([...this.ended].sort(([, a], [, b]) => a - b));
  }

  countQueue(name: string, row: QueueRow | undefined): void {
    if (row) this.queues.set(name, { pending: 0, running: 0, unfinished: 0, ...this.queues.get(name), row });
    else this.queues.delete(name);
  }

  countWorker(name: string, row: WorkerRow | undefined): void {
    if (!row) return void this.workers.delete(name);
    const capacity = capacityOf(row);
    this.workers.set(name, { used: new Map(), attempts: new Map(), ...this.workers.get(name), row, capacity });
    this.noteTime(row.joinedAt);
    raiseTo(this.largestCapacity, capacity);
    this.shapes.hasNewWorker = true;
  }

  countDependency({ job, on }: DependencyRow, sign: Sign): void {
    this.dependants.count(on, job, sign);
    this.prerequisites.count(job, on, sign);
  }

  countSubmission({ id, at, owner, key, environment }: JobRow, sign: Sign): void {
    this.noteTime(at);
    this.jobs.count(id, sign);
    const keys = this.jobsByKey.get(owner) ?? new Map<string, number>();
    if (sign > 0) this.jobsByKey.set(owner, keys.set(key, id));
    else keys.delete(key);
    if (environment !== undefined) this.jobsWithEnvironment.count(owner, id, sign);
    this.countEnvironmentUse(environment, sign);
  }

  countEnvironmentUse(environment: string | undefined, sign: Sign): void {
    if (environment === undefined) return;
    const uses = (this.environmentUses.get(environment) ?? 0) + sign;
    if (uses > 0) this.environmentUses.set(environment, uses);
    else this.environmentUses.delete(environment);
  }

  /** For a plain job or an array. */
  countJob(job: JobRecord, sign: Sign): void {
    const { row, progress } = job;
    const { state, end, array } = progress;
    this.jobsByState[state].count(row.id, sign);
    const queue = this.queues.get(queueOf(row));
    if (queue && !end) queue.pending += sign * (array ? taskCounts(array).pending : Number(state === 'pending'));
    if (queue && !isOver(progress)) queue.unfinished += sign;
    if (startable(job) > 0) this.shapes.count(job, sign);
    else if (!end && (progress.isHeld || progress.isBlocked)) this.shapes.countHeld(job, sign);
    if (array && !end && state === 'pending') this.waitingArraySizes.count(array.unexpanded, sign);
    else if (array && !end) this.promisedTasks += sign * array.unexpanded;
    if (end && isOver(progress)) {
      countIn(this.ended, row.id, end.at, sign);
      this.endedRecords += sign * (1 + (array ? taskIndexesOf(row).size - array.unexpanded : 0));
      this.noteTime(end.at);
    }
    this.countAttempts(row, progress, sign);
  }

  /** A task outlasts its array's row for a while after a purge, but has no attempt under way then. */
  countTask(row: JobRow | undefined, progress: ProgressRow, sign: Sign): void {
    const { job, task = 0 } = splitId(progress.id);
    this.tasks.count(job, task, sign);
    if (progress.state === 'pending' && progress.notBefore === undefined) this.readyTasks.count(job, task, sign);
    if (!progress.end) this.unendedTasks.count(job, task, sign);
    if (progress.state === 'failed') this.failedTasks.count(job, task, sign);
    if (row) this.countAttempts(row, progress, sign);
  }

  private noteTime(at: number): void {
    this.latestAt = Math.max(this.latestAt ?? at, at);
  }

  private countAttempts(row: JobRow, progress: ProgressRow, sign: Sign): void {
    const { id, notBefore, end } = progress;
    if (notBefore !== undefined)
      countIn(this.delayed, id, { since: progress.attempts.at(-1)?.end?.at ?? notBefore, notBefore }, sign);
    const attempt = liveAttempt(progress);
    const worker = attempt && this.workers.get(attempt.worker);
    if (!attempt || !worker) return;
    const need = needOf(row);
    const queue = this.queues.get(queueOf(row));
    if (queue) queue.running += sign;
    addTo(worker.used, need, sign);
    countIn(worker.attempts, id, { attempt, need, isWanted: end === null }, sign);
    this.recentUse.countLive(row.owner, need.get('cpus') ?? 1, attempt.assignedAt - (attempt.steppedMs ?? 0), sign);
  }
}

function countIn<Key, Value>(map: Map<Key, Value>, key: Key, value: Value, sign: Sign): void {
  if (sign > 0) map.set(key, value);
  else map.delete(key);
}
