import { isoTime } from '../protocol/time.js';
import { needOf, describeAmounts, fits, type Amounts } from './amounts.js';
import { queueOf, startable, settingsOf, type JobRecord } from './job.js';
import { hasRoomFor, queueRoom, takesJobs } from './room.js';
import type { State } from './state.js';

export interface Wait {
  readonly reason: string;
  readonly message: string;
}

/** What keeps jobs from starting that is not in the state, and that only the leader knows. */
export interface Obstacles {
  /** Why each worker that is out cannot launch anything. */
  readonly faults: ReadonlyMap<string, string>;
  /** The workers that cannot launch this job though another can, each with the cause. */
  unableToLaunch(job: number): ReadonlyMap<string, string> | undefined;
  /** Why the controllers cannot hold what starting this job would add to the state, if they cannot. */
  lackOfSpace(job: JobRecord): string | undefined;
}

export const noObstacles: Obstacles = {
  faults: new Map(),
  unableToLaunch: () => undefined,
  lackOfSpace: () => undefined,
};

const wait = (reason: string, message: string): Wait => ({ reason, message });

/** Why jobs wait. It is worked out for one answer, so it is true of that moment and costs the scheduler nothing. */
export class Waits {
  /** What the answer has cost so far. */
  workersScanned = 0;
  private readonly byNeed = new Map<string, Wait>();

  constructor(
    private readonly state: State,
    private readonly obstacles: Obstacles = noObstacles,
  ) {}

  why(job: JobRecord): Wait {
    const { state } = this;
    return ownWait(state, job) ?? queueWait(state, queueOf(job.row)) ?? this.leaderWait(job) ?? this.roomWait(job);
  }

  private leaderWait(job: JobRecord): Wait | undefined {
    const lack = this.obstacles.lackOfSpace(job);
    if (lack !== undefined) return wait('resources', lack);
    const [unable] = this.obstacles.unableToLaunch(job.row.id) ?? [];
    return unable && wait('resources', `it waits for a worker that can launch it; on ${unable.join(': ')}`);
  }

  private roomWait({ row }: JobRecord): Wait {
    const need = needOf(row);
    const key = [...need].join();
    const found = this.byNeed.get(key) ?? this.scanWorkers(need);
    this.byNeed.set(key, found);
    return found;
  }

  private scanWorkers(need: Amounts): Wait {
    const { workers } = this.state.index;
    this.workersScanned += workers.size;
    let found = wait('resources', 'the cluster has no worker');
    // Each worker can only bring the job closer to starting, and the closest gives the reason.
    let closest = 0;
    const note = (closeness: number, make: () => Wait): void => {
      if (closeness > closest) [closest, found] = [closeness, make()];
    };
    for (const worker of workers.values()) {
      const { name, lostAt } = worker.row;
      const fault = this.obstacles.faults.get(name);
      if (lostAt !== null) continue;
      if (!fits(need, worker.capacity)) note(1, () => wait('unsatisfiable', `no worker has ${describeAmounts(need)}`));
      else if (!takesJobs(worker)) note(2, () => wait('resources', 'every worker that is large enough is draining'));
      else if (fault !== undefined) note(3, () => wait('resources', `the worker ${name} is out: ${fault}`));
      else if (!hasRoomFor(need, worker))
        note(4, () => wait('resources', `no worker has ${describeAmounts(need)} free`));
      else
        return wait(
          'priority',
          'there is room: it starts next, unless jobs ahead of it take that, or the worker is silent',
        );
    }
    return found;
  }
}

function ownWait(state: State, job: JobRecord): Wait | undefined {
  const { row, progress } = job;
  const whole = { row, progress: job.parent ?? progress };
  if (whole.progress.isHeld) return wait('held', `\`xce release ${row.id}\` lets it start`);
  if (whole.progress.isBlocked) {
    const [first] = state.index.prerequisites.of(row.id);
    const others = state.index.prerequisites.sizeOf(row.id) - 1;
    return wait('dependency', `it waits for job ${first}${others > 0 ? ` and ${others} more` : ''}`);
  }
  if (progress.notBefore !== undefined)
    return wait('backoff', `it will be tried again at ${isoTime(progress.notBefore)}`);
  const { maxRunning } = settingsOf(whole);
  if (maxRunning !== null && startable(whole) < 1)
    return wait('throttled', `its array may run ${maxRunning} at a time`);
  return undefined;
}

function queueWait(state: State, queue: string): Wait | undefined {
  if (state.index.queues.get(queue)?.row.paused) return wait('queue-paused', `the queue ${queue} is paused`);
  return queueRoom(state, queue) < 1 ? wait('throttled', `the queue ${queue} runs as many jobs as it may`) : undefined;
}
