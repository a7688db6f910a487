import { isoTime } from '../protocol/time.js';
import { describeAmounts, missingLevel, resourceKind } from './amounts.js';
import { dependenciesOn } from './apply/dependencies.js';
import { type Demand, demandNow } from './demand.js';
import type { Indexes } from './indexes/indexes.js';
import { shapeKeyOf } from './indexes/shapes.js';
import { type JobRecord, queueOf, settingsOf, startable, targetOf, taskCounts } from './job.js';
import { Quotas, type Wait } from './quotas.js';
import { admits, couldHost, hasRoomFor, takesJobs } from './room.js';
import type { State } from './state.js';

/** What keeps jobs from starting that is not in the state, and that only the leader knows. */
export interface Obstacles {
  /** Why each worker that is out cannot launch anything. */
  readonly faults: ReadonlyMap<string, string>;
  /** The workers that cannot launch this job though another can, each with the cause. */
  unableToLaunch(job: number): ReadonlyMap<string, string> | undefined;
  /** Why the controllers cannot hold what starting this job would add to the state, if they cannot. */
  lackOfSpace(job: JobRecord): string | undefined;
  /** When the workers that are reserved for this job will be free at the latest. */
  expectedStart(id: string): number | undefined;
}

export const noObstacles: Obstacles = {
  faults: new Map(),
  unableToLaunch: () => undefined,
  lackOfSpace: () => undefined,
  expectedStart: () => undefined,
};

const maxNamed = 8;

const wait = (reason: string, message: string): Wait => ({ reason, message });

/** Why jobs wait. It is worked out for one answer, so it is true of that moment and costs the scheduler nothing. */
export class Waits {
  /** What the answer has cost so far. */
  workersScanned = 0;
  private readonly byDemand = new Map<string, Wait>();
  private readonly quotas: Quotas;

  constructor(
    private readonly state: State,
    readonly obstacles: Obstacles = noObstacles,
  ) {
    this.quotas = new Quotas(state.index);
  }

  why(job: JobRecord): Wait {
    return (
      ownWait(this.state, job) ?? this.quotas.queueWait(queueOf(job)) ?? this.leaderWait(job) ?? this.roomWait(job)
    );
  }

  /** Why no worker could run this, however long it waited. */
  impossibility(demand: Demand): Wait | undefined {
    const { index } = this.state;
    const pool = [...index.pools.values()].find(
      ({ name, count }) => (demand.need.get(resourceKind(name)) ?? 0) > count,
    );
    if (pool) return wait('unsatisfiable', `the pool ${pool.name} has only ${pool.count}`);
    if (index.isSatisfiable(demand)) return undefined;
    const workers = [...index.workers.values()].filter(({ row }) => row.lostAt === null);
    this.workersScanned += workers.length;
    if (workers.length === 0) return undefined;
    const admitted = workers.filter((load) => admits(index, load, demand));
    const those = admitted.length < workers.length ? ' that it may use' : '';
    const [level] = admitted.flatMap(({ capacity }) => missingLevel(demand.need, capacity) ?? []);
    const release = level === undefined ? '' : `, and a release that knows ${level}`;
    const enough = demand.nodes === 1 ? `no worker${those} has` : `fewer than ${demand.nodes} workers${those} have`;
    const lack =
      admitted.length > 0
        ? `${enough} ${describeAmounts(demand.need)}${release}`
        : `no worker${workers.length < index.workers.size ? ' that is up' : ''} ${describeChoice(index, demand)}`;
    const other = those ? this.queueWithWorkersFor(demand) : undefined;
    return wait('unsatisfiable', other === undefined ? lack : `${lack}; try the queue ${other}`);
  }

  private queueWithWorkersFor(demand: Demand): string | undefined {
    const { index } = this.state;
    const others = index.dedicatedQueues.slice(0, maxNamed);
    this.workersScanned += others.length * index.workers.size;
    return others.find(({ name: queue }) => index.isSatisfiable({ ...demand, queue }))?.name;
  }

  private leaderWait(job: JobRecord): Wait | undefined {
    const lack = this.obstacles.lackOfSpace(job);
    if (lack !== undefined) return wait('resources', lack);
    const [unable] = this.obstacles.unableToLaunch(job.row.id) ?? [];
    return unable && wait('resources', `it waits for a worker that can launch it; on ${unable.join(': ')}`);
  }

  private roomWait(job: JobRecord): Wait {
    const { claim } = job.progress;
    if (claim)
      return wait('resources', `it waits for preempted jobs to stop on ${claim.workers.slice(0, maxNamed).join(', ')}`);
    const key = shapeKeyOf(job);
    const found = this.byDemand.get(key) ?? this.demandWait(demandNow(job));
    this.byDemand.set(key, found);
    return found;
  }

  private demandWait(demand: Demand): Wait {
    const pool = this.quotas.shortPool(demand);
    const poolWait = pool && wait('resources', `too few of the ${pool.count} in the pool ${pool.name} are free`);
    return this.impossibility(demand) ?? this.quotas.ownerWait(demand) ?? poolWait ?? this.scanWorkers(demand);
  }

  /** Narrows the workers down step by step. The step that leaves too few gives the reason. */
  private scanWorkers(demand: Demand): Wait {
    const { index } = this.state;
    const { faults } = this.obstacles;
    const { nodes, need, exclusive } = demand;
    this.workersScanned += index.workers.size;
    const hosts = [...index.workers.values()].filter(
      (load) => load.row.lostAt === null && couldHost(index, load, demand),
    );
    if (hosts.length < nodes) return wait('resources', 'the cluster has no worker');
    const limits = exclusive ? hosts.map((load) => this.quotas.ownerWait(demand, [load])) : [];
    const allowed = hosts.filter((_, index) => !limits[index]);
    const limit = allowed.length < nodes && limits.find(Boolean);
    if (limit) return limit;
    const open = allowed.filter(takesJobs);
    if (open.length < nodes)
      return wait(
        'resources',
        open.length === 0 ? 'every worker that is large enough is draining' : 'too many workers are draining',
      );
    const out = open.map(({ row }) => row.name).filter((name) => faults.has(name));
    const [firstOut = ''] = out;
    if (open.length - out.length < nodes)
      return wait('resources', `the worker ${firstOut} is out: ${faults.get(firstOut)}`);
    const free = open.filter((load) => !faults.has(load.row.name) && hasRoomFor(demand, load));
    const room = exclusive ? 'all its room' : describeAmounts(need);
    if (free.length < nodes)
      return wait(
        'resources',
        nodes === 1
          ? `no worker has ${room} free`
          : `${free.length} of the ${nodes} workers that it needs have ${room} free`,
      );
    return (
      this.quotas.ownerWait(demand, free.slice(0, nodes)) ??
      wait('priority', 'there is room: it starts next, unless jobs ahead of it need that, or the worker is silent')
    );
  }
}

function describeChoice({ queues }: Indexes, { queue, require = [], on, notOn }: Demand): string {
  const labels = [...require, ...(queues.get(queue)?.row.require ?? [])];
  const names = (workers: readonly string[]): string => workers.slice(0, maxNamed).join(', ');
  const conditions = [
    labels.length > 0 && `has ${labels.join(' and ')}`,
    on && `is among ${names(on)}`,
    notOn && `is not among ${names(notOn)}`,
    `is open to the queue ${queue}`,
  ];
  return conditions.filter(Boolean).join(', and ');
}

function ownWait(state: State, job: JobRecord): Wait | undefined {
  const { row, progress } = job;
  const whole = { row, progress: job.parent ?? progress };
  const held = [whole.progress, progress].find(({ isHeld }) => isHeld);
  if (held) return wait('held', `\`xce release ${held.id}\` lets it start`);
  if (whole.progress.isBlocked) {
    const [on = 0] = state.index.prerequisites.of(row.id);
    const [first = { on }] = dependenciesOn(state, row.id, on);
    const others = state.index.prerequisites.sizeOf(row.id) - 1;
    return wait('dependency', `it waits for job ${targetOf(first)}${others > 0 ? ` and ${others} more` : ''}`);
  }
  const { beginsAt, array } = whole.progress;
  if (beginsAt !== undefined) return wait('begin', `it may begin at ${isoTime(beginsAt)}`);
  if (progress.notBefore !== undefined)
    return wait('backoff', `it will be tried again at ${isoTime(progress.notBefore)}`);
  if (array && !job.parent && array.delayed > 0 && taskCounts(array).pending === array.delayed) {
    // All its pending tasks wait for a reason of their own.
    let looked = 0;
    for (const index of state.index.unendedTasks.of(row.id)) {
      const task = state.task(job, index);
      if (task?.progress.state === 'pending') return ownWait(state, task);
      if (++looked === maxNamed) break;
    }
    return wait('backoff', 'its remaining tasks are held, or wait to be tried again');
  }
  const { maxRunning } = settingsOf(whole);
  return maxRunning !== null && startable(whole) < 1
    ? wait('throttled', `its array may run ${maxRunning} at a time`)
    : undefined;
}
