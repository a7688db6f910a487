import { newestLevel } from '../protocol/version.js';
import type { ConsensusSettings } from './consensus/contract.js';

export interface Settings extends ConsensusSettings {
  /** The cluster's, from which jobs' tokens are derived. */
  readonly secret: string;
  readonly workerGraceMs: number;
  /** How many job records the cluster holds at most, while this controller leads. */
  readonly maxJobs: number;
  /** How long a finished job or a lost worker is kept. */
  readonly retentionMs: number;
  /** How long scheduling and workers may keep the thread before heartbeats get a turn. */
  readonly sliceMs: number;
}

export const defaultSettings = {
  peers: [],
  join: null,
  commitTimeoutMs: 500,
  workerGraceMs: 30_000,
  heartbeatMs: 100,
  electionTimeoutMs: 600,
  diskStallMs: 5000,
  factBacklogWarnMs: 5000,
  snapshotEvery: null,
  maxJobs: 2_000_000,
  maxStateBytes: 1024 ** 3,
  knownLevel: newestLevel,
  sliceMs: 4,
  retentionMs: 7 * 24 * 3_600_000,
} as const satisfies Partial<Settings>;
