// All that consensus knows of the program that it replicates.
import type { Clock } from '../../ports/clock.js';
import type { Disk } from '../../ports/disk.js';
import type { Logger } from '../../ports/logger.js';
import type { Network } from '../../ports/network.js';
import type { Random } from '../../ports/random.js';
import type { LogEntry, Witness } from '../../protocol/log-entry.js';
import type { Sliced } from '../../protocol/sliced.js';

/** The state that results from applying the committed log. Consensus reads only these fields. */
export interface ReplicatedState {
  readonly appliedLsn: number;
  /** The feature level. A member that does not know it cannot be added. */
  readonly level: number;
  /** The latest timestamp in the state. When no majority agrees on the time, clocks far behind it are passed over. */
  readonly latestAt?: number;
}

/** What applying one entry gave. */
export interface AppliedEntry {
  readonly lsn: number;
}

/** A state as of one moment. It is read a chunk at a time, while apply goes on. */
export interface StateReader {
  readonly witness: Witness;
  next(): string | undefined;
  /** Once the last chunk has been read: the witness that the chunks themselves add up to. */
  recomputed(): Witness;
}

export interface StateBuilder<State> {
  /** Throws on a chunk that it cannot read. */
  add(chunk: string): void;
  finish(appliedLsn: number): State;
}

/** The payload of a `data` entry is JSON text that only this understands. */
export interface StateMachine<
  State extends ReplicatedState = ReplicatedState,
  Applied extends AppliedEntry = AppliedEntry,
> {
  /** Deterministic, and called for entries of every kind. It throws on one that it cannot read. */
  apply(state: State, entry: LogEntry, decoded?: unknown): Applied;
  /** Reads a large payload ahead of `apply`, which is given the result. */
  decode(payload: string): Sliced<unknown>;
  digest(state: State): Witness;
  /** Asked after each entry: the work that would otherwise make the next `digest` slow, if there is any. */
  prepareDigest?(state: State): Sliced<void> | undefined;
  snapshot(state: State): StateReader;
  /** With no chunks, it gives the empty state. */
  restore(): StateBuilder<State>;
  /** The payload that raises the state's level. */
  upgrade(level: number, at: number): string;
}

export interface PeerAddress {
  readonly name: string;
  readonly address: string;
}

export interface ConsensusSettings {
  readonly name: string;
  /** Where peers, workers and clients reach this controller. */
  readonly address: string;
  /** The founders, this controller included. Empty for a cluster of one. Ignored once the cluster has formed. */
  readonly peers: readonly PeerAddress[];
  /** A member of the cluster that this controller waits to be added to. */
  readonly join: string | null;
  readonly vcpus: number;
  readonly commitTimeoutMs: number;
  readonly heartbeatMs: number;
  /** The shortest election timeout; the longest is twice this. */
  readonly electionTimeoutMs: number;
  /** How long one write may take before a leader gives up its role. */
  readonly diskStallMs: number;
  /** How long a fact may stay uncommitted before a warning. */
  readonly factBacklogWarnMs: number;
  /** Entries between snapshots; null to follow the size of the state. */
  readonly snapshotEvery: number | null;
  /** How much state this controller can hold. A cluster keeps to the smallest limit among its members. */
  readonly maxStateBytes: number;
  /** The highest feature level that this controller agrees to. */
  readonly knownLevel: number;
}

export interface Ports {
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly logger: Logger;
}
