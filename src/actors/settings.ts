import { newestLevel } from '../protocol/version.js';

export interface PeerAddress {
  readonly name: string;
  readonly address: string;
}

export interface Settings {
  readonly name: string;
  /** Where peers, workers and clients reach this controller. */
  readonly address: string;
  /** The founders, this controller included. Empty for a cluster of one. Ignored once the cluster has formed. */
  readonly peers: readonly PeerAddress[];
  /** A member of the cluster that this controller waits to be added to. */
  readonly join: string | null;
  readonly vcpus: number;
  readonly commitTimeoutMs: number;
  readonly workerGraceMs: number;
  readonly heartbeatMs: number;
  /** The shortest election timeout; the longest is twice this. */
  readonly electionTimeoutMs: number;
  /** How long one write may take before a leader gives up its role. */
  readonly diskStallMs: number;
  /** How long a fact may stay uncommitted before a warning. */
  readonly factBacklogWarnMs: number;
  /** Entries between snapshots; null to follow the size of the state. */
  readonly snapshotEvery: number | null;
  /** How many job records the cluster holds at most, while this controller leads. */
  readonly maxJobs: number;
  /** How much state this controller can hold. A cluster keeps to the least of its members'. */
  readonly maxStateBytes: number;
  /** The highest feature level that this controller agrees to. */
  readonly knownLevel: number;
  /** How long scheduling and workers may keep the thread before heartbeats get a turn. */
  readonly sliceMs: number;
  /** How long a finished job or a lost worker is kept. */
  readonly retentionMs: number;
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
