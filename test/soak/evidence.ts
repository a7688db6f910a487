// What a run leaves for the checks. Times are wall-clock milliseconds of the one machine.
import type { ClusterEvent } from '../../src/protocol/events.js';
import type { Job } from '../../src/protocol/jobs.js';
import type { Status } from '../../src/protocol/status.js';
import type { Entry } from '../../src/state/entries.js';

/** What a client asked for, and was told. The key is the job's name too. */
export interface Submission {
  key: string;
  exitCode: number;
  retries: number;
  outcome: 'confirmed' | 'rejected' | 'unknown';
  id?: string;
  /** `confirmed` if the answer showed the job as cancelled. */
  cancel?: 'asked' | 'confirmed';
}

/** One execution, in the job's own words. A job that is killed may write no end. */
export interface Marker {
  key: string;
  id: string;
  attempt: number;
  startMs: number;
  endMs?: number;
  exitCode?: number;
}

/** All that a reader was told from one LSN on. It starts another stretch when its cursor expires. */
export interface Stretch {
  reader: string;
  fromLsn: number;
  seen: { event: ClusterEvent; atMs: number }[];
}

/** Until `untilMs` there was no majority, and no log reached past `lastLsn` when it went. */
export interface Outage {
  lastLsn: number;
  untilMs: number;
}

/** A worker was killed, or kept silent for longer than its grace. */
export interface WorkerLoss {
  worker: string;
  fromMs: number;
  untilMs: number;
}

/** The committed log, and what replaying it gives. */
export interface History {
  entries: (Entry & { lsn: number })[];
  events: ClusterEvent[];
  digest: string;
}

export type Attempt = Pick<Job['attempts'][number], 'attempt' | 'worker' | 'reason' | 'assignedAt' | 'finishedAt'>;

export interface Evidence {
  workerCpus: number;
  submissions: Submission[];
  markers: Marker[];
  stretches: Stretch[];
  outages: Outage[];
  workerLosses: WorkerLoss[];
  history: History;
  jobs: (Pick<Job, 'id' | 'name' | 'state' | 'exitCode' | 'cpus'> & { attempts: Attempt[] })[];
  members: Pick<Status, 'id' | 'digest' | 'fenced'>[];
  /** Crashes, and lines logged at ERROR or above, as every fence is. */
  alarms: string[];
}
