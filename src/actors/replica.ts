import type { AnyActorRef } from 'xstate';
import type { Cancel } from '../ports/clock.js';
import type { Reply, Result } from '../protocol/result.js';
import { isSameMember, type Member } from '../raft/membership.js';
import type { Applied } from '../state/apply.js';
import { witnessOf } from '../state/digest.js';
import type { State } from '../state/state.js';
import type { Identity, Marks, RecoveredLog, Wal } from '../wal/contract.js';
import { ApplyPump } from './apply-pump.js';
import { CommitEngine } from './commit-engine.js';
import type { Ports } from './contract.js';
import { DigestAudit } from './digest-audit.js';
import type { EventFeed } from './event-feed.js';
import type { Scope } from './lifecycle/scope.js';
import { LogStore } from './log-store.js';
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
  readonly listeners: Set<AppliedListener>;
  /** False once this process has seen a log, so that healing can never found a second cluster. */
  readonly mayFound: boolean;
  diverged(reason: string): void;
  healed(): void;
}

export interface OpenedLog {
  readonly identity: Identity;
  readonly wal: Wal;
  readonly recovered: RecoveredLog;
  readonly state: State;
  readonly snapshotBytes: number;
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
  readonly peers: Peers;
  /** Absent in replay and while stopping. */
  role: Role | undefined;
  /** The state has been verified and is not fenced. Only then is it witnessed, copied or shown. */
  isTrusted = false;

  constructor(
    readonly host: ReplicaHost,
    private readonly scope: Scope,
    { identity, wal, recovered, state, snapshotBytes }: OpenedLog,
  ) {
    this.settings = host.settings;
    this.ports = scope.ports;
    this.identity = identity;
    this.events = host.events;
    this.events.reset(state.appliedLsn);
    this.supervisor = new Supervisor(host.actor, 'replica');
    this.store = new LogStore(wal, recovered, () => this.ports.clock.defer(() => this.peers.refresh()));
    this.commits = new CommitEngine(this);
    this.pump = new ApplyPump(this, state);
    this.snapshots = new SnapshotTaker(this, snapshotBytes);
    this.audit = new DigestAudit(this);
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

  marks(): Marks {
    return { watermark: this.commits.committedLsn, witness: this.isTrusted ? witnessOf(this.state) : null };
  }

  onApplied(listener: AppliedListener): Cancel {
    this.host.listeners.add(listener);
    return () => void this.host.listeners.delete(listener);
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
    this.host.diverged(`the state is divergent: ${reason}`);
  }

  /** Ends everything but the WAL, which the controller seals or abandons. */
  stop(): void {
    this.role?.stop();
    this.peers.stop();
    this.snapshots.abort();
    this.pump.halt();
    this.commits.stop();
    this.supervisor.stop();
  }
}
