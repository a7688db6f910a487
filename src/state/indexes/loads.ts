// What is held of each queue and each worker.
import type { Amounts } from '../amounts.js';
import type { Demand } from '../demand.js';
import type { Allocation, Attempt, QueueRow, WorkerRow } from '../rows.js';

export interface QueueLoad {
  row: QueueRow;
  pending: number;
  running: number;
  /** Jobs and arrays that are not over. */
  unfinished: number;
  /** What each owner holds. */
  readonly holders: Map<string, Amounts>;
}

/** An attempt, as one of its workers holds it. */
export interface HeldAttempt {
  readonly attempt: Attempt;
  readonly allocation: Allocation;
  /** Which of the attempt's workers this is. */
  readonly nodeRank: number;
  readonly demand: Demand;
  /** What the allocation takes. */
  readonly need: Amounts;
  /** False once it is to be stopped. */
  readonly isWanted: boolean;
}

export interface WorkerLoad {
  row: WorkerRow;
  capacity: Amounts;
  readonly used: Amounts;
  /** By the id of the job or task. */
  readonly attempts: Map<string, HeldAttempt>;
  /** The jobs and tasks that room is being made for. */
  readonly claims: Map<string, Demand>;
}

/** The part of the indexes that says where a job may run. */
export interface Queues {
  readonly queues: ReadonlyMap<string, QueueLoad>;
  readonly dedicatedQueues: readonly QueueRow[];
}
