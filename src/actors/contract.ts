import type { Cancel, Clock } from '../ports/clock.js';
import type { Disk } from '../ports/disk.js';
import type { Logger } from '../ports/logger.js';
import type { Connection, Network } from '../ports/network.js';
import type { Random } from '../ports/random.js';
import type { InspectionPage } from '../protocol/inspection.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import type { OutputChunk, OutputRequest } from '../protocol/output.js';
import type { Reply, Result } from '../protocol/result.js';
import type { Status } from '../protocol/status.js';
import type { Telemetry } from '../protocol/telemetry.js';
import type { Applied } from '../state/apply.js';
import type { Command, Fact } from '../state/entries.js';
import type { State } from '../state/state.js';
import type { Obstacles } from '../state/waiting.js';
import type { EventFeed } from './event-feed.js';
import type { ClusterTime } from './peers/cluster-time.js';
import type { PeerAddress, Settings } from './settings.js';

export interface Ports {
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly logger: Logger;
}

/** A running controller, as the API sees it. */
export interface Controller {
  /** The applied state. Read it afresh each time: installing a snapshot replaces it. */
  readonly state: State;
  /** Applied events, the same on every member. */
  readonly events: EventFeed;
  /** None are known unless this node leads. */
  readonly obstacles: Obstacles;
  status(): Status;
  telemetry(): Telemetry;
  /** Attaches to the supervision tree, until a few seconds after the last call. */
  inspect(cursor: string | undefined): InspectionPage;
  /** Where the leader is, when it is known and is another node. */
  leaderAddress(): string | undefined;
  /** Whether this node leads and has applied its no-op. */
  isLeading(): boolean;
  /** Whether this node has applied about all that the cluster has committed. */
  isCurrent(): boolean;
  /** Tells the followers what has committed now, rather than with the next heartbeat. */
  announceCommits(): void;
  /** Undefined unless this node leads. */
  hearsWorker(name: string): boolean | undefined;
  /** Succeeds once this node would admit a command, holding the call while a new leader establishes itself. */
  whenWritable(reply: Reply): void;
  /** Admit, append, commit, apply. The reply carries apply's own result, which may be a domain refusal. */
  propose(command: Command, reply: Reply<Applied>): void;
  /** Succeeds when `state` may be read: linearizably on the leader or, if `stale`, on any node that is not fenced. */
  whenReadable(stale: boolean, reply: Reply): void;
  /** Calls `listener` after each slice of live apply, never in replay. A listener that throws is logged. */
  onApplied(listener: (batch: readonly Applied[]) => void): Cancel;
  /** Relays a request for a job's output to the worker that holds it. */
  readOutput(worker: string, request: OutputRequest, reply: Reply<OutputChunk>): void;
  addMember(newcomer: PeerAddress, key: string, reply: Reply): void;
  removeMember(name: string, key: string, reply: Reply): void;
  /** Replies with the level that the cluster is at then. */
  upgrade(reply: Reply<number>): void;
  /** Replies with the new leader's name. */
  transferLeadership(name: string | undefined, reply: Reply<string>): void;
  readBackup(request: InputOf<'readBackup'>, reply: Reply<OutputOf<'readBackup'>>): void;
  acceptPeer(connection: Connection): void;
  acceptWorker(connection: Connection): void;
  /** Hands over leadership, seals the log and calls back. */
  stop(done: () => void): void;
}

/** What a ready leader lends its scheduler and worker sessions, for one term. */
export interface DispatchContext {
  readonly term: number;
  readonly clusterId: string;
  readonly state: State;
  readonly settings: Settings;
  /** For timers. The date comes from `time`. */
  readonly clock: Clock;
  /** Its tasks run even once this log has been closed. */
  readonly lastingClock: Clock;
  readonly time: Pick<ClusterTime, 'now' | 'ago'>;
  readonly logger: Logger;
  memberAddresses(): string[];
  maxStateBytes(): number;
  /**
   * RETAIN mode: facts are appended in call order, and each is applied unless the term ends first. `at` gives the
   * entry another date than now, so that apply judges rightly the age of rows from before a step of the clock.
   */
  propose(fact: Fact, onApplied?: () => void, at?: number): void;
  /** Replies outside the step that decided the result. */
  answer<T>(reply: Reply<T>, result: Result<T>): void;
  onApplied(listener: (batch: readonly Applied[]) => void): Cancel;
}
