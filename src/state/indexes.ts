import { jobStates, type JobState } from '../protocol/job-states.js';
import { IdSet } from './id-set.js';
import { cpusOf, liveAttempt, queueOf, type JobRecord } from './job.js';
import type { JobRow, QueueRow, WorkerRow } from './rows.js';

/** Jobs that are ready and alike: if the first cannot start, none can. */
export interface Lane {
  readonly queue: string;
  readonly cpus: number;
  readonly ids: IdSet;
}

export interface QueueLoad {
  row: QueueRow;
  pending: number;
  running: number;
}

export interface HeldAttempt {
  readonly attempt: number;
  readonly hasStarted: boolean;
  /** False once the job has been cancelled. */
  readonly isWanted: boolean;
}

export interface WorkerLoad {
  row: WorkerRow;
  usedCpus: number;
  /** By job id. */
  readonly attempts: Map<string, HeldAttempt>;
}

/** Whether a row is being counted in or out. */
export type Sign = 1 | -1;

/** What can be worked out from the tables, kept so that nothing has to scan them. */
export class Indexes {
  readonly jobs = new IdSet();
  readonly jobsByState = Object.fromEntries(jobStates.map((state) => [state, new IdSet()])) as Record<JobState, IdSet>;
  readonly lanes = new Map<string, Lane>();
  readonly queues = new Map<string, QueueLoad>();
  readonly workers = new Map<string, WorkerLoad>();
  /** How many jobs use each environment. */
  readonly environmentUses = new Map<string, number>();
  /** When each job that may be purged ended, earliest first. */
  ended = new Map<number, number>();
  private readonly jobsByKey = new Map<string, Map<string, number>>();

  jobWithKey(owner: string, key: string): number | undefined {
    return this.jobsByKey.get(owner)?.get(key);
  }

  /** A snapshot holds jobs in the order in which they began. */
  sortEnded(): void {
    this.ended = new Map([...this.ended].sort(([, a], [, b]) => a - b));
  }

  countQueue(name: string, row: QueueRow | undefined): void {
    const load = this.queues.get(name);
    if (row) this.queues.set(name, load ? Object.assign(load, { row }) : { row, pending: 0, running: 0 });
    else this.queues.delete(name);
  }

  countWorker(name: string, row: WorkerRow | undefined): void {
    const load = this.workers.get(name);
    if (row) this.workers.set(name, load ? Object.assign(load, { row }) : { row, usedCpus: 0, attempts: new Map() });
    else this.workers.delete(name);
  }

  countSubmission({ id, owner, key, environment }: JobRow, sign: Sign): void {
    toggle(this.jobs, id, sign);
    const keys = this.jobsByKey.get(owner) ?? new Map<string, number>();
    if (sign > 0) this.jobsByKey.set(owner, keys.set(key, id));
    else keys.delete(key);
    if (environment === undefined) return;
    const uses = (this.environmentUses.get(environment) ?? 0) + sign;
    if (uses > 0) this.environmentUses.set(environment, uses);
    else this.environmentUses.delete(environment);
  }

  countProgress(job: JobRecord, sign: Sign): void {
    const { row, progress } = job;
    toggle(this.jobsByState[progress.state], row.id, sign);
    const queue = this.queues.get(queueOf(row));
    if (queue && progress.state === 'pending') queue.pending += sign;
    if (progress.state === 'pending' && !progress.isHeld) this.countReady(row, sign);

    const attempt = liveAttempt(progress);
    if (sign < 0) this.ended.delete(row.id);
    else if (progress.end && !attempt) this.ended.set(row.id, progress.end.at);
    const worker = attempt && this.workers.get(attempt.worker);
    if (!attempt || !worker) return;
    if (queue) queue.running += sign;
    worker.usedCpus += sign * cpusOf(row);
    const held = { attempt: attempt.number, hasStarted: attempt.startedAt !== null, isWanted: progress.end === null };
    if (sign > 0) worker.attempts.set(progress.id, held);
    else worker.attempts.delete(progress.id);
  }

  private countReady(row: JobRow, sign: Sign): void {
    const [queue, cpus] = [queueOf(row), cpusOf(row)];
    const key = `${queue} ${cpus}`;
    const lane = this.lanes.get(key) ?? { queue, cpus, ids: new IdSet() };
    toggle(lane.ids, row.id, sign);
    if (lane.ids.size > 0) this.lanes.set(key, lane);
    else this.lanes.delete(key);
  }
}

function toggle(ids: IdSet, id: number, sign: Sign): void {
  if (sign > 0) ids.add(id);
  else ids.delete(id);
}
