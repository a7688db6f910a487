import { isDeepStrictEqual } from 'node:util';
import { byState } from '../../protocol/job-states.js';
import { allocationsOf, stopStateOf } from '../allocations.js';
import { addTo, type Amounts, capacityOf, fits, raiseTo } from '../amounts.js';
import { type Demand, demandOf, needOfShare } from '../demand.js';
import {
  dependencyKey,
  isDelayed,
  isOver,
  type JobRecord,
  liveAttempt,
  pendingTasks,
  queueOf,
  startable,
  targetOf,
  taskIndexesOf,
} from '../job.js';
import { couldHost } from '../room.js';
import type { DependencyRow, JobRow, PoolRow, ProgressRow, QueueRow, WorkerRow } from '../rows.js';
import { Catalog, maxLastEnded } from './catalog.js';
import { IdSet, IdSets, type Sign, Tally, Timetable } from './id-set.js';
import type { QueueLoad, WorkerLoad } from './loads.js';
import { RecentUse } from './recent-use.js';
import { Shapes } from './shapes.js';

export interface Backoff {
  readonly since: number;
  readonly notBefore: number;
}

/** What can be worked out from the tables, kept so that nothing has to scan them. */
export class Indexes {
  readonly jobs = new IdSet();
  readonly jobsByState = byState(() => new IdSet());
  readonly attemptsByStop = { wanted: 0, expiring: 0, ending: 0, preempting: 0, requeueing: 0, cancelling: 0 };
  readonly shapes = new Shapes((demand) => this.isSatisfiable(demand));
  readonly catalog = new Catalog();
  readonly queues = new Map<string, QueueLoad>();
  readonly workers = new Map<string, WorkerLoad>();
  dedicatedQueues: readonly QueueRow[] = [];
  readonly pools = new Map<string, PoolRow>();
  /** What the attempts that name resources ask for, each counted once. Pools are checked against this. */
  readonly drawn: Amounts = new Map();
  /** Of the workers that are not lost. */
  readonly totalCapacity: Amounts = new Map();
  /** The jobs and tasks that have a claim. */
  readonly claimants = new Set<string>();
  readonly recentUse = new RecentUse();
  /** How many jobs, and other environments, use each environment. */
  readonly environmentUses = new Map<string, number>();
  /** By owner. */
  readonly jobsWithEnvironment = new IdSets<string>();
  /** By array: the tasks that have a row, and those of them that could start, have not ended, and are in each state. */
  readonly tasks = new IdSets<number>();
  readonly readyTasks = new IdSets<number>();
  readonly unendedTasks = new IdSets<number>();
  readonly tasksByState = byState(() => new IdSets<number>());
  readonly failedTasks = this.tasksByState.failed;
  /** Unmet dependencies, from either end. */
  readonly dependants = new IdSets<number>();
  readonly prerequisites = new IdSets<number>();
  /** By the id of a job or task, the jobs that wait for less than a whole job's end: for that task, or for a start. */
  readonly watchers = new IdSets<string>();
  /** By `dependencyKey`, the tasks of that array that the job waits for. */
  readonly awaitedTasks = new IdSets<string>();
  readonly begins = new Timetable();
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

  isSatisfiable(demand: Demand): boolean {
    if (!fits(demand.need, this.largestCapacity)) return false;
    let missing = demand.nodes;
    for (const load of this.workers.values())
      if (load.row.lostAt === null && couldHost(this, load, demand) && --missing === 0) return true;
    return false;
  }

  /** Called after loading a snapshot, whose rows are not in the order in which the jobs ended. */
  sortEnded(): void {
    this.ended = new Map([...this.ended].sort(([, a], [, b]) => a - b));
    for (const id of [...this.ended.keys()].slice(-maxLastEnded)) this.catalog.noteEnded(id);
  }

  countQueue(name: string, row: QueueRow | undefined): void {
    const load = this.queues.get(name) ?? { pending: 0, running: 0, unfinished: 0, holders: new Map() };
    if (row) this.queues.set(name, { ...load, row });
    else this.queues.delete(name);
    this.dedicatedQueues = this.dedicatedQueues
      .filter((queue) => queue.name !== name)
      .concat(row?.dedicated ? row : []);
    this.shapes.mayUnpark = true;
  }

  countPool(name: string, row: PoolRow | undefined): void {
    const wasKnown = this.pools.has(name);
    if (row) this.pools.set(name, row);
    else this.pools.delete(name);
    if (wasKnown !== this.pools.has(name)) for (const load of this.workers.values()) this.measure(load);
  }

  countWorker(name: string, row: WorkerRow | undefined): void {
    const known = this.workers.get(name);
    if (known?.row.lostAt === null) addTo(this.totalCapacity, capacityOf(known.row, []), -1);
    if (!row) return void this.workers.delete(name);
    const load = { capacity: new Map(), used: new Map(), attempts: new Map(), claims: new Map(), ...known, row };
    this.workers.set(name, load);
    if (row.lostAt === null) addTo(this.totalCapacity, capacityOf(row, []), 1);
    this.noteTime(row.joinedAt);
    this.measure(load);
    if (!isDeepStrictEqual(known?.row.gpuTypes, row.gpuTypes)) retypeGpus(load);
  }

  /** `waitsForWhole`: the job now has a dependency on all of `on`. */
  countDependency(row: DependencyRow, sign: Sign, waitsForWhole: boolean): void {
    const { job, on, task, acceptsStart } = row;
    const pair = dependencyKey({ job, on });
    if (task !== undefined) this.awaitedTasks.count(pair, task, sign);
    if (task !== undefined || acceptsStart) this.watchers.count(targetOf(row), job, sign);
    const remains = waitsForWhole || this.awaitedTasks.sizeOf(pair) > 0 ? 1 : -1;
    this.dependants.count(on, job, remains);
    this.prerequisites.count(job, on, remains);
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
    const { state, end, array, beginsAt } = progress;
    this.jobsByState[state].count(row.id, sign);
    if (beginsAt !== undefined && !end) this.begins.count(beginsAt, row.id, sign);
    const queue = this.queues.get(queueOf(job));
    this.countWaiting(job, sign);
    if (queue && !isOver(progress)) queue.unfinished += sign;
    if (startable(job) > 0) this.shapes.count(job, sign);
    else if (!end && (progress.isHeld || progress.isBlocked || beginsAt !== undefined))
      this.shapes.countHeld(job, sign);
    if (end && isOver(progress)) {
      countIn(this.ended, row.id, end.at, sign);
      this.endedRecords += sign * (1 + (array ? taskIndexesOf(row).size - array.unexpanded : 0));
      this.noteTime(end.at);
    }
    this.countAttempts(row, progress, sign);
  }

  /** Most changes of an array's row only move a task from one of its sums to another. */
  recountJob(before: JobRecord, after: JobRecord): void {
    if (differInSumsOnly(before, after)) {
      this.countWaiting(before, -1);
      this.countWaiting(after, 1);
    } else {
      this.countJob(before, -1);
      this.countJob(after, 1);
    }
  }

  /** A task outlasts its array's row for a while after a purge, but has no attempt under way then. */
  recountTask(
    { job, task }: { job: number; task: number },
    row?: JobRow,
    before?: ProgressRow,
    after?: ProgressRow,
  ): void {
    const follow = (sets: IdSets<number>, was: boolean, is: boolean): void => {
      if (was !== is) sets.count(job, task, is ? 1 : -1);
    };
    follow(this.tasks, before !== undefined, after !== undefined);
    follow(this.readyTasks, isReadyTask(before), isReadyTask(after));
    follow(this.unendedTasks, before?.end === null, after?.end === null);
    if (before) this.tasksByState[before.state].count(job, task, -1);
    if (after) this.tasksByState[after.state].count(job, task, 1);
    if (!row || (before && after && this.maybeRenewHeld(before, after))) return;
    if (before) this.countAttempts(row, before, -1);
    if (after) this.countAttempts(row, after, 1);
  }

  private countWaiting(job: JobRecord, sign: Sign): void {
    const { state, end, array } = job.progress;
    if (end) return;
    const queue = this.queues.get(queueOf(job));
    if (queue) queue.pending += sign * (array ? pendingTasks(array) : Number(state === 'pending'));
    if (array && state === 'pending') this.waitingArraySizes.count(array.unexpanded, sign);
    else if (array) this.promisedTasks += sign * array.unexpanded;
  }

  /** True if that was all there was to do: one worker goes on holding the same share, as at an attempt's start. */
  private maybeRenewHeld(before: ProgressRow, after: ProgressRow): boolean {
    const [was, attempt] = [liveAttempt(before), liveAttempt(after)];
    if (!attempt || attempt.allocations || was?.number !== attempt.number) return false;
    if (stopStateOf(before, was) !== stopStateOf(after, attempt)) return false;
    const attempts = this.workers.get(attempt.worker)?.attempts;
    const held = attempts?.get(after.id);
    const [allocation] = allocationsOf(attempt);
    if (!held || !allocation) return false;
    const { demand, need, isWanted } = held;
    attempts?.set(after.id, { attempt, allocation, nodeRank: 0, demand, need, isWanted });
    return true;
  }

  private noteTime(at: number): void {
    this.latestAt = Math.max(this.latestAt ?? at, at);
  }

  private measure(load: WorkerLoad): void {
    load.capacity = capacityOf(load.row, this.pools.keys());
    raiseTo(this.largestCapacity, load.capacity);
    this.shapes.mayUnpark = true;
  }

  private countAttempts(row: JobRow, progress: ProgressRow, sign: Sign): void {
    const { id, notBefore, claim } = progress;
    if (notBefore !== undefined)
      countIn(this.delayed, id, { since: progress.attempts.at(-1)?.end?.at ?? notBefore, notBefore }, sign);
    if (claim) this.countClaim(id, claim.workers, demandOf(row, claim.resize), sign);
    const attempt = liveAttempt(progress);
    if (!attempt) return;
    const demand = demandOf(row, attempt.resize);
    const stopState = stopStateOf(progress, attempt);
    const isWanted = stopState === 'wanted';
    this.attemptsByStop[stopState] += sign;
    const queue = this.queues.get(demand.queue);
    const holding: Amounts = queue?.holders.get(row.owner) ?? new Map();
    for (const [nodeRank, allocation] of allocationsOf(attempt).entries()) {
      const worker = this.workers.get(allocation.worker);
      if (!worker || allocation.seen === 'ended') continue;
      const need = needOfShare(demand, worker.row, allocation);
      addTo(worker.used, need, sign);
      addTo(holding, need, sign);
      countIn(worker.attempts, id, { attempt, allocation, nodeRank, demand, need, isWanted }, sign);
      this.recentUse.countLive(row.owner, need, attempt.assignedAt - (attempt.steppedMs ?? 0), sign);
    }
    if (row.spec.resources) addTo(this.drawn, demand.need, sign);
    if (!queue) return;
    queue.running += sign;
    countIn(queue.holders, row.owner, holding, holding.get('cpus') ? 1 : -1);
  }

  private countClaim(id: string, workers: readonly string[], demand: Demand, sign: Sign): void {
    if (sign > 0) this.claimants.add(id);
    else this.claimants.delete(id);
    for (const name of workers) {
      const claims = this.workers.get(name)?.claims;
      if (claims) countIn(claims, id, demand, sign);
    }
  }
}

function isReadyTask(task: ProgressRow | undefined): boolean {
  return task?.state === 'pending' && !isDelayed(task);
}

/** For an array that has not ended, whether all that `countJob` reads besides `countWaiting` is the same. */
function differInSumsOnly(before: JobRecord, after: JobRecord): boolean {
  const [was, is] = [before.progress, after.progress];
  if (!is.array || was.end || is.end || was.state !== is.state || was.updates !== is.updates) return false;
  const waitsAlike = was.isHeld === is.isHeld && was.isBlocked === is.isBlocked && was.beginsAt === is.beginsAt;
  return waitsAlike && startable(before) > 0 === startable(after) > 0;
}

/** A worker has come back with other names for its GPUs, some of which may be held. */
function retypeGpus({ row, used, attempts }: WorkerLoad): void {
  for (const [id, held] of attempts) {
    const need = needOfShare(held.demand, row, held.allocation);
    addTo(addTo(used, held.need, -1), need, 1);
    attempts.set(id, { ...held, need });
  }
}

function countIn<Key, Value>(map: Map<Key, Value>, key: Key, value: Value, sign: Sign): void {
  if (sign > 0) map.set(key, value);
  else map.delete(key);
}
