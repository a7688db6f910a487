import assert from 'node:assert/strict';
import { createActor, type Actor } from 'xstate';
import { commitChart, type Resolution } from '../../machines/commit.js';
import { implement, withSharedStart } from '../../machines/implement.js';
import type { Cancel } from '../../ports/clock.js';
import { refuse, succeed, type Refusal, type Reply } from '../../protocol/result.js';
import { reachedByMajority } from '../../raft/quorum.js';
import { stopListingActors, Supervisor } from '../supervision/supervisor.js';
import type { AppliedEntry } from './contract.js';
import type { LogStore } from './log-store.js';
import type { Meters } from './meters.js';
import { RetainedFacts } from './retained-facts.js';
import type { Scope } from './scope.js';

const maxRegistrationsPerVcpu = 1024;
const maxUncommittedBytes = 32 * 1024 * 1024;
/** A commit's deadline is extended by the entry's size at this rate: about a second for the largest entry. */
const slowestBytesPerMs = 16 * 1024;

const commitLogic = withSharedStart(implement(commitChart, {}));

const retry = 'it may still commit, so retry with the same key';
const refusals: Record<Exclude<Resolution, 'ack'>, Refusal> = {
  timeout: refuse('commit_timeout', `no majority acknowledged the request in time; ${retry}`),
  demotion: refuse('demoted', `the leader lost its role before the request committed; ${retry}`),
  truncation: refuse('truncated', `a newer leader overwrote this copy of the request; ${retry}`),
  quorumLost: refuse('quorum_lost', `the leader lost its majority before the request committed; ${retry}`),
};

/** A command that waits to commit. */
interface Registration {
  readonly lsn: number;
  readonly actor: Actor<typeof commitChart>;
  readonly deadline: number;
}

/** The only writer of `committedLsn`. It outlives terms, so a request that committed always gets its reply. */
export class CommitEngine {
  private committed = 0;
  readonly retained: RetainedFacts;
  /**
   * `pending` and `awaitingApply` are in LSN order, which is also deadline order. They are arrays because a Map with
   * this much turnover keeps its deleted entries alive until a full garbage collection.
   */
  private readonly pending: Registration[] = [];
  private readonly awaitingApply: { readonly lsn: number; readonly reply: Reply<AppliedEntry> }[] = [];
  private readonly supervisor: Supervisor;
  private cancelSweep: Cancel | undefined;

  constructor(
    private readonly scope: Scope,
    parent: Supervisor,
    private readonly store: LogStore,
    private readonly meters: Meters,
    private readonly onCommitted: () => void,
  ) {
    this.supervisor = new Supervisor(parent.actor, 'commitEngine');
    stopListingActors(this.supervisor.actor);
    this.retained = new RetainedFacts(scope, scope.settings.factBacklogWarnMs);
  }

  get committedLsn(): number {
    return this.committed;
  }

  get pendingCount(): number {
    return this.pending.length;
  }

  get maxPending(): number {
    return maxRegistrationsPerVcpu * this.scope.settings.vcpus;
  }

  /** Why one more command must not be appended, if it must not. */
  overload(): Refusal | undefined {
    if (this.pending.length >= this.maxPending) {
      return refuse('not_ready', `${this.maxPending} requests are waiting to commit, the most that --vcpus allows`);
    }
    // The others can commit without us, so what waits for our own disk counts too.
    const { log, durableLsn } = this.store;
    if (log.bytesAfter(Math.min(this.committed, durableLsn)) >= maxUncommittedBytes) {
      return refuse(
        'not_ready',
        `${maxUncommittedBytes} bytes are waiting to commit or for the disk, which is the limit`,
      );
    }
    return undefined;
  }

  /** For the command just appended at `lsn`. Its actor decides, once, how the requester is answered. */
  register(lsn: number, reply: Reply<AppliedEntry>): void {
    const { scope, store, meters } = this;
    const { clock, settings } = scope;
    const registeredAt = clock.monotonic();
    const actor = createActor(commitLogic, { id: `commit-${lsn}`, parent: this.supervisor.actor });
    actor.subscribe({
      complete: () => {
        const resolution = actor.getSnapshot().output;
        assert(resolution, 'a commit actor ended without an output');
        meters.resolutions[resolution]++;
        if (resolution !== 'ack') return scope.answer(reply, refusals[resolution]);
        meters.commitLatency.observe(clock.monotonic() - registeredAt);
        this.awaitingApply.push({ lsn, reply });
      },
      error: scope.fail,
    });
    const allowanceMs = Math.floor(store.log.bytesAfter(lsn - 1) / slowestBytesPerMs);
    const deadline = Math.max(
      registeredAt + settings.commitTimeoutMs + allowanceMs,
      this.pending.at(-1)?.deadline ?? 0,
    );
    this.pending.push({ lsn, actor: actor.start(), deadline });
    this.cancelSweep ??= clock.after(settings.commitTimeoutMs, () => this.sweepDeadlines());
  }

  /**
   * The leader's commit rule, given each configured voter's durable LSN. An entry of an earlier term can be on a
   * majority and still be overwritten, so it commits only when a later entry of our own term does.
   */
  evaluate(durableLsns: readonly number[]): void {
    const { log, term } = this.store;
    const lsn = reachedByMajority(durableLsns);
    if (lsn > this.committed && log.holds({ lsn, term })) this.advanceTo(lsn);
  }

  /** For an LSN known to have committed: from a leader, a snapshot or our own watermark. */
  advanceTo(lsn: number): void {
    if (lsn <= this.committed) return;
    this.committed = lsn;
    this.sendToOldest('ack', (registration) => registration.lsn <= lsn);
    this.retained.releaseThrough(lsn);
    this.onCommitted();
  }

  truncatedFrom(lsn: number): void {
    for (const registration of this.pending)
      if (registration.lsn >= lsn) registration.actor.send({ type: 'truncation' });
    this.forgetResolved();
    this.retained.dropFrom(lsn);
  }

  resolveAll(cause: 'demotion' | 'quorumLost'): void {
    this.sendToOldest(cause, () => true);
  }

  /** Success is sent after apply, and carries its result. */
  deliver(applied: AppliedEntry): void {
    const waiter = this.awaitingApply[0]?.lsn === applied.lsn && this.awaitingApply.shift();
    if (waiter) this.scope.tell(waiter.reply, succeed(applied));
  }

  /** Answers `demoted` for entries that committed but that this node will not apply one by one, so it has no result. */
  abandonReplies(): void {
    for (const { reply } of this.awaitingApply.splice(0)) this.scope.answer(reply, refusals.demotion);
  }

  stop(): void {
    this.resolveAll('demotion');
    this.abandonReplies();
    this.cancelSweep?.();
    this.supervisor.stop();
  }

  /** One timer serves all registrations: a timer each costs more the more there are. */
  private sweepDeadlines(): void {
    const { clock } = this.scope;
    const now = clock.monotonic();
    this.sendToOldest('timeout', ({ deadline }) => deadline <= now);
    const [oldest] = this.pending;
    this.cancelSweep = oldest && clock.after(Math.ceil(oldest.deadline - now), () => this.sweepDeadlines());
  }

  private sendToOldest(type: Resolution, isDue: (registration: Registration) => boolean): void {
    for (const registration of this.pending) {
      if (!isDue(registration)) break;
      registration.actor.send({ type });
    }
    this.forgetResolved();
  }

  /** Drops registrations whose actor has ended. Only the oldest or the newest resolve, so it checks just the ends. */
  private forgetResolved(): void {
    const { pending } = this;
    const hasEnded = (index: number): boolean =>
      (pending.at(index)?.actor.getSnapshot().status ?? 'active') !== 'active';
    while (hasEnded(0)) pending.shift();
    while (hasEnded(-1)) pending.pop();
  }
}
