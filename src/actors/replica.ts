import type { AnyActorRef } from 'xstate';
import type { Cancel } from '../ports/clock.js';
import type { Witness } from '../protocol/log-entry.js';
import type { Reply, Result } from '../protocol/result.js';
import { isSameMember, type Member } from '../raft/membership.js';
import type { Applied } from '../state/apply.js';
import { witnessOf } from '../state/digest.js';
import type { State } from '../state/state.js';
import type { Identity, WalObserver } from '../wal/contract.js';
import { Wal } from '../wal/wal.js';
import { ApplyPump } from './apply-pump.js';
import { CommitEngine } from './commit-engine.js';
import type { Ports } from './contract.js';
import { DigestAudit } from './digest-audit.js';
import type { EventFeed } from './event-feed.js';
import type { Scope } from './lifecycle/scope.js';
import type { FoundLog } from './lifecycle/survey.js';
import { LogStore } from './log-store.js';
import type { Meters } from './meters.js';
import { ClusterTime } from './peers/cluster-time.js';
import { Peers } from './peers/peers.js';
import type { Role } from './role/role.js';
import type { Settings } from './settings.js';
import { SnapshotTaker } from './snapshots/taker.js';
import { Supervisor } from './supervision.js';

export type AppliedListener = (batch: readonly Applied[]) => void;

/** What a replica needs from the controller that supervises it. */
export interface ReplicaHost {
  readonly actor: AnyActorRef;
  readonly settings: Settings;
  readonly ports: Ports;
  readonly events: EventFeed;
  readonly meters: Meters;
  readonly listeners: ReadonlySet<AppliedListener>;
  /** False once this process has seen a log, so that healing can never found a second cluster. */
  readonly mayFound: boolean;
  onApplied(listener: AppliedListener): Cancel;
  diverged(reason: string): void;
  healed(): void;
  filesSetAside(folder: string): void;
}

/** One opened log and the actors that live on it. A fence that needs a new log ends them all. */
export class Replica {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly identity: Identity;
  readonly events: EventFeed;
  readonly supervisor: Supervisor;
  readonly store: LogStore;
  readonly commits: CommitEngine;
  readonly pump: ApplyPump;
  readonly snapshots: SnapshotTaker;
  readonly audit: DigestAudit;
  readonly time: ClusterTime;
  readonly peers: Peers;
  /** Absent in replay and while stopping. */
  role: Role | undefined;
  /** The state has been verified and is not fenced. Only then is it witnessed, copied or shown. */
  isTrusted = false;
  private readonly recoveredWatermark: number;
  private witnessed: { readonly state: State; readonly witness: Witness } | undefined;
  private hasStopped = false;

  constructor(
    readonly host: ReplicaHost,
    private readonly scope: Scope,
    { identity, recovered, state }: FoundLog,
  ) {
    this.settings = host.settings;
    this.ports = scope.ports;
    this.identity = identity;
    this.events = host.events;
    this.events.reset(state);
    this.supervisor = new Supervisor(host.actor, 'replica');
    this.recoveredWatermark = recovered.standing.watermark;
    const wal = new Wal(this.ports, recovered, this.walObserver());
    this.store = new LogStore(wal, recovered, () => this.ports.clock.defer(() => this.peers.refresh()));
    this.commits = new CommitEngine(this);
    this.pump = new ApplyPump(this, state);
    this.snapshots = new SnapshotTaker(this, recovered.snapshot?.bytes ?? 0);
    this.audit = new DigestAudit(this);
    this.time = new ClusterTime({
      clock: this.ports.clock,
      self: identity,
      voters: () => this.store.voters,
      latestLogged: () => this.state.index.latestAt,
      loggedSteps: () => this.state.clusterRow.steps,
    });
    this.peers = new Peers(this);
  }

  get state(): State {
    return this.pump.state;
  }

  get self(): Member | undefined {
    return this.store.members.find((member) => this.isSelf(member));
  }

  get isDiskStalled(): boolean {
    return this.store.wal.busyForMs() > this.settings.diskStallMs;
  }

  isSelf(member: Member): boolean {
    return isSameMember(member, this.identity);
  }

  notify(batch: readonly Applied[]): void {
    if (this.isTrusted) for (const listener of [...this.host.listeners]) this.tell(listener, batch);
  }

  /** Calls out to an observer, whose failure is its own affair. */
  tell<T>(observer: (value: T) => void, value: T): void {
    try {
      observer(value);
    } catch (error) {
      this.ports.logger.error({ err: error }, 'an observer failed');
    }
  }

  /** Replies outside whatever step decided the result, and even if that step ends this replica. */
  readonly answer = <T>(reply: Reply<T>, result: Result<T>): void => {
    this.host.ports.clock.defer(() => this.tell(reply, result));
  };

  /** The log can no longer be relied on: a failed disk or actor, or a broken invariant. */
  readonly fail = (error: unknown): void => this.scope.fail(error);

  /** The log is sound but the state is not. */
  diverge(reason: string): void {
    this.host.diverged(`the state is DIVERGENT: ${reason}`);
  }

  /** From now on the log is kept, and the state neither changes nor is shown. This outlasts a restart. */
  distrust(reason: string): void {
    this.isTrusted = false;
    this.pump.halt();
    this.snapshots.abort();
    this.store.wal.saveFence(reason);
    this.commits.advanceTo(Math.min(this.recoveredWatermark, this.store.log.lastLsn));
  }

  seal(done: () => void): void {
    this.stopActors();
    this.store.wal.close(done);
  }

  abandon(): void {
    this.isTrusted = false;
    this.store.wal.abandon();
    this.stopActors();
  }

  private stopActors(): void {
    if (this.hasStopped) return;
    this.hasStopped = true;
    this.role?.stop();
    this.peers.stop();
    this.pump.halt();
    this.commits.stop();
    this.supervisor.stop();
    this.snapshots.abort();
  }

  /** Most frames follow no apply, and need no new digest. */
  private witness(): Witness {
    const { state } = this;
    if (this.witnessed?.state !== state || this.witnessed.witness.lsn !== state.appliedLsn)
      this.witnessed = { state, witness: witnessOf(state) };
    return this.witnessed.witness;
  }

  private walObserver(): WalObserver {
    return {
      marks: () => ({ watermark: this.commits.committedLsn, witness: this.isTrusted ? this.witness() : null }),
      onSynced: (last, elapsedMs) => {
        this.host.meters.fsyncLatency.observe(elapsedMs);
        this.store.markSynced(last);
        this.role?.leadership?.evaluate();
        this.peers.maybeAnnounceCluster();
      },
      onSetAside: (folder) => this.host.filesSetAside(folder),
      onFailure: this.fail,
    };
  }
}
