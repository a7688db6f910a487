import type { AnyActorRef } from 'xstate';
import type { Cancel } from '../../ports/clock.js';
import type { Position } from '../../protocol/log-entry.js';
import { firstEntry } from '../../raft/membership.js';
import { Wal } from '../../wal/wal.js';
import { Supervisor } from '../supervision/supervisor.js';
import { ApplyPump } from './apply-pump.js';
import { CommitEngine } from './commit-engine.js';
import type { AppliedEntry, ReplicatedState, StateMachine } from './contract.js';
import { DigestAudit } from './digest-audit.js';
import type { Leadership } from './leader/leadership.js';
import { LogStore } from './log-store.js';
import type { Meters } from './meters.js';
import { ClusterTime } from './peers/cluster-time.js';
import { findFounding } from './peers/formation.js';
import { Peers } from './peers/peers.js';
import type { FoundLog } from './recovery.js';
import { Role } from './role/role.js';
import type { Scope } from './scope.js';
import { Snapshots } from './snapshots/snapshots.js';

/** What a ready leader lends the program that it replicates, for one term. */
export interface Term<State = ReplicatedState> {
  readonly number: number;
  readonly clusterId: string;
  /** The same object for the whole term: only installing a snapshot replaces it, and a leader never does that. */
  readonly state: State;
  readonly scope: Scope;
  /** For the actors that end with the term. */
  readonly parent: AnyActorRef;
  readonly time: ClusterTime;
  memberAddresses(): string[];
  /** The smallest `--max-state` among the members. */
  maxStateBytes(): number;
  /** Appends a fact. Facts are appended in call order, and each is applied unless the term ends first. */
  retain(payload: string, onApplied?: () => void): void;
}

/** What consensus tells the program that it replicates. */
export interface Observer<State = ReplicatedState, Applied = AppliedEntry> {
  /** The state that entries are applied to from now on. Undefined when the log has been closed. */
  onState(state: State | undefined): void;
  /** After each slice of apply, in replay too, and before any requester is answered. */
  onApplied(batch: readonly Applied[]): void;
  /** After `onApplied`, once the requesters have been answered. Never in replay, nor while fenced. */
  onPublished(batch: readonly Applied[]): void;
  /** This node leads, and its state is up to date. The returned function is called when the term ends. */
  onLeading(term: Term<State>): Cancel;
}

/** What outlives a replica. */
export interface Host {
  readonly actor: AnyActorRef;
  readonly machine: StateMachine;
  readonly observer: Observer;
  readonly meters: Meters;
  /** False once this process has had a cluster's log on disk, so that healing can never found a second cluster. */
  readonly mayFound: boolean;
  snapshotInstalled(): void;
  filesSetAside(folder: string): void;
}

/**
 * One opened log, and the parts that work on it. A part depends only on parts built before it; calls in the other
 * direction are callbacks wired up here. No part knows of this class.
 */
export class Replica {
  readonly store: LogStore;
  readonly commits: CommitEngine;
  readonly pump: ApplyPump;
  readonly snapshots: Snapshots;
  readonly time: ClusterTime;
  readonly peers: Peers;
  readonly audit: DigestAudit;
  /** Absent in replay and while stopping. */
  role: Role | undefined;
  /** Why this node has no cluster yet. */
  formationObstacle: string | undefined;
  private readonly supervisor: Supervisor;
  private readonly recoveredWatermark: number;
  private hasStopped = false;

  constructor(
    readonly scope: Scope,
    private readonly host: Host,
    { identity, recovered, state }: FoundLog<ReplicatedState>,
  ) {
    const supervisor = (this.supervisor = new Supervisor(host.actor, 'replica'));
    const wal = new Wal(scope, recovered, {
      marks: () => ({ watermark: commits.committedLsn, witness: pump.isTrusted ? pump.witness : null }),
      onSynced: (last, elapsedMs) => this.synced(last, elapsedMs),
      onSetAside: (folder) => host.filesSetAside(folder),
      onFailure: scope.fail,
    });
    const store = new LogStore(identity, wal, recovered, () => scope.clock.defer(() => peers.refresh()));
    const commits: CommitEngine = new CommitEngine(scope, supervisor, store, host.meters, () => pump.wake());
    const pump: ApplyPump = new ApplyPump(scope, supervisor, store, commits, host.machine, state, {
      onNoop: () => this.audit.checkpoint(),
      onSlice: (batch) => this.publish(batch),
    });
    this.snapshots = new Snapshots(scope, store, commits, pump, recovered.snapshot?.bytes ?? 0, {
      neededAfterLsn: () => this.role?.leadership?.standbys.neededAfterLsn() ?? Infinity,
      ackedByAllLsn: () => this.role?.leadership?.standbys.ackedByAllLsn() ?? Infinity,
      onInstalled: () => this.snapshotInstalled(),
    });
    this.time = new ClusterTime(scope.clock, store, () => pump.state.latestAt);
    const peers: Peers = new Peers(scope, supervisor, store, this.time);
    this.audit = new DigestAudit(scope, store, pump, peers);
    [this.store, this.commits, this.pump, this.peers] = [store, commits, pump, peers];
    this.recoveredWatermark = recovered.metadata.watermark;
    host.observer.onState(state);
  }

  startRole(): void {
    const { scope, supervisor, store, commits, pump, peers, snapshots } = this;
    const role = new Role(scope, supervisor, store, commits, pump, peers, snapshots, (leader) => this.lead(leader));
    this.time.resume();
    this.role = role;
    role.actor.start();
    this.maybeAnnounceCluster();
    peers.listen({
      onMessage: (peer, message) =>
        message.type === 'digest' ? this.audit.record(peer.hello.incarnation, message) : role.receive(peer, message),
      onCallerLeft: (peer) => role.callerLeft(peer),
      onChange: () => {
        this.maybeFoundCluster();
        role.leadership?.standbys.refresh();
      },
    });
  }

  stopRole(): void {
    const { role } = this;
    this.role = undefined;
    this.peers.listen(undefined);
    role?.stop();
  }

  /** Fences the state: the log is still replicated, but nothing is applied or served. The fence survives a restart. */
  distrust(reason: string): void {
    this.pump.isTrusted = false;
    this.pump.halt();
    this.snapshots.abort();
    this.store.wal.saveFence(reason);
    this.commits.advanceTo(Math.min(this.recoveredWatermark, this.store.log.lastLsn));
  }

  /** Stops, and writes what is pending. */
  seal(done: () => void): void {
    this.stop();
    this.store.wal.close(done);
  }

  /** Stops, and writes nothing more. */
  abandon(): void {
    this.pump.isTrusted = false;
    this.store.wal.abandon();
    this.host.observer.onState(undefined);
    this.stop();
  }

  private synced(last: Position | null, elapsedMs: number): void {
    this.host.meters.fsyncLatency.observe(elapsedMs);
    this.store.markSynced(last);
    this.role?.leadership?.evaluate();
    this.maybeAnnounceCluster();
  }

  private publish(batch: readonly AppliedEntry[]): void {
    const { observer } = this.host;
    observer.onApplied(batch);
    for (const applied of batch) this.commits.deliver(applied);
    if (this.pump.isTrusted) observer.onPublished(batch);
    this.snapshots.maybeTake();
    this.snapshots.maybeTrimLog();
  }

  private snapshotInstalled(): void {
    this.audit.reset();
    this.host.observer.onState(this.pump.state);
    this.host.snapshotInstalled();
  }

  private lead(leadership: Leadership): Cancel {
    const { scope, store, pump, peers, time } = this;
    return this.host.observer.onLeading({
      number: leadership.term,
      clusterId: store.membership?.cluster.id ?? '',
      state: pump.state,
      scope,
      parent: leadership.supervisor.actor,
      time,
      memberAddresses: () => store.members.map(({ address }) => address),
      maxStateBytes: () => peers.maxStateBytes,
      retain: (payload, onApplied) => leadership.retain(payload, onApplied),
    });
  }

  /** Every founder derives the same first entries, so they are of term 0 and carry no time. */
  private maybeFoundCluster(): void {
    const { scope, store, peers, host } = this;
    const found = store.membership ? undefined : findFounding(scope, store, peers, host.mayFound);
    this.formationObstacle = typeof found === 'string' ? found : undefined;
    if (typeof found !== 'object') return;
    store.append(firstEntry(found));
    if (found.level) store.append({ lsn: 2, term: 0, kind: 'data', payload: host.machine.upgrade(found.level, 0) });
  }

  private maybeAnnounceCluster(): void {
    if (this.peers.maybeAnnounceCluster()) this.role?.send({ type: 'formed' });
  }

  private stop(): void {
    if (this.hasStopped) return;
    this.hasStopped = true;
    this.stopRole();
    this.peers.stop();
    this.pump.halt();
    this.commits.stop();
    this.supervisor.stop();
    this.snapshots.abort();
  }
}
