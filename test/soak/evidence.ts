// What a run leaves for the checks. Times are wall-clock milliseconds of the one machine.
import type { ClusterEvent } from '../../src/protocol/events.js';
import type { Job } from '../../src/protocol/jobs.js';
import type { Status } from '../../src/protocol/status.js';
import type { Entry } from '../../src/state/entries.js';

/** Its jobs preempt those of the default queue. */
export const urgentQueue = 'urgent';

/** What a client asked for, and was told. The key is the job's name too. */
export interface Submission {
  key: string;
  exitCode: number;
  retries: number;
  /** The size of an array. */
  tasks?: number;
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

/** What one rank of a step was given and gave back. It echoes its input. */
export interface Rank {
  id: string;
  attempt: number;
  rank: number;
  /** By the rank's own markers. */
  runs: number;
  input: string;
  output: string;
  exitCode: number | null;
}

/** The time for which a fault lay on one daemon. */
export interface Spell {
  name: string;
  fromMs: number;
  untilMs: number;
}

/** The committed log, and what replaying it gives. */
export interface History {
  entries: (Entry & { lsn: number })[];
  events: ClusterEvent[];
  digest: string;
}

export type Attempt = Pick<
  Job['attempts'][number],
  'attempt' | 'workers' | 'reason' | 'message' | 'assignedAt' | 'finishedAt'
>;

export interface Evidence {
  workerCpus: number;
  /** How far the cluster's time may be from the machine's, since a leader with a wrong clock reads a peer's. */
  clockErrorMs: number;
  submissions: Submission[];
  markers: Marker[];
  ranks: Rank[];
  stretches: Stretch[];
  outages: Outage[];
  /** A worker was killed, or may have been silent for longer than its grace. */
  workerLosses: Spell[];
  fullDisks: Spell[];
  history: History;
  /** An array is followed by its tasks. */
  jobs: (Pick<Job, 'id' | 'name' | 'queue' | 'state' | 'exitCode' | 'cpus' | 'array'> & { attempts: Attempt[] })[];
  members: Pick<Status, 'id' | 'digest' | 'fenced'>[];
  /** Crashes, and lines logged at ERROR or above, as every fence is, but for those of a disk that was filled. */
  alarms: string[];
}
