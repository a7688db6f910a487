import assert from 'node:assert/strict';
import { createActor, type Actor } from 'xstate';
import type { Resolution } from '../machines/commit.js';
import type { Cancel } from '../ports/clock.js';
import { refuse, succeed, type Refusal, type Reply } from '../protocol/result.js';
import { reachedByMajority } from '../raft/quorum.js';
import type { Applied } from '../state/apply.js';
import { commitLogic } from './commit-logic.js';
import type { Replica } from './replica.js';
import { RetainedFacts } from './retained-facts.js';
import { stopListingActors, Supervisor } from './supervision.js';

const maxRegistrationsPerVcpu = 1024;
const maxUncommittedBytes = 32 * 1024 * 1024;
/** A large entry, and those behind it, get longer to commit: a second for the largest. */
const slowestBytesPerMs = 16 * 1024;

type Setback = Exclude<Resolution, 'ack'>;

const retry = 'it may still commit, so retry with the same key';
const refusals: Record<Setback, Refusal> = {
  timeout: refuse('commit_timeout', `no majority acknowledged the request in time; ${retry}`),
  demotion: refuse('demoted', `the leader lost its role before the request committed; ${retry}`),
  truncation: refuse('truncated', `a newer leader overwrote this copy of the request; ${retry}`),
  quorumLost: refuse('quorum_lost', `the leader lost its majority before the request committed; ${retry}`),
};

interface Registration {
  readonly lsn: number;
  readonly actor: Actor<typeof commitLogic>;
  readonly deadline: number;
}

/** The only writer of `committedLsn`. It outlives terms, so a request that committed always gets its reply. */
export class CommitEngine {
  private committed = 0;
  readonly retained: RetainedFacts;
  /**
   * In order of LSN, and so of deadline. Not Maps: one that churns keeps what it held alive until a full collection,
   * through the tables that it has outgrown.
   */
  private readonly pending: Registration[] = [];
  private readonly awaitingApply: { readonly lsn: number; readonly reply: Reply<Applied> }[] = [];
  private readonly supervisor: Supervisor;
  private cancelSweep: Cancel | undefined;

  constructor(private readonly replica: Replica) {
    this.supervisor = new Supervisor(replica.supervisor.actor, 'commitEngine');
    stopListingActors(this.supervisor.actor);
    this.retained = new RetainedFacts(replica.ports, replica.settings.factBacklogWarnMs);
  }

  get committedLsn(): number {
    return this.committed;
  }

  get pendingCount(): number {
    return this.pending.length;
  }

  get maxPending(): number {
    return maxRegistrationsPerVcpu * this.replica.settings.vcpus;
  }

  /** Why one more command must not be appended, if it must not. */
  overload(): Refusal | undefined {
    if (this.pending.length >= this.maxPending) {
      return refuse('not_ready', `${this.maxPending} requests are waiting to commit, the most that --vcpus allows`);
    }
    // The others can commit without us, so what waits for our own disk counts too.
    const { log, durableLsn } = this.replica.store;
    if (log.bytesAfter(Math.min(this.committed, durableLsn)) >= maxUncommittedBytes) {
      return refuse(
        'not_ready',
        `${maxUncommittedBytes} bytes are waiting to commit or for the disk, which is the limit`,
      );
    }
    return undefined;
  }

  /** WAIT mode, for the entry just appended at `lsn`. */
  register(lsn: number, reply: Reply<Applied>): void {
    const { ports, settings, fail, answer, host, store } = this.replica;
    const registeredAt = ports.clock.monotonic();
    const actor = createActor(commitLogic, { id: `commit-${lsn}`, parent: this.supervisor.actor });
    actor.subscribe({
      complete: () => {
        const { value, context } = actor.getSnapshot();
        assert(context.outcome, 'a commit actor ended without an outcome');
        host.meters.resolutions[context.outcome]++;
        if (value === 'failed') return answer(reply, refusals[context.outcome as Setback]);
        host.meters.commitLatency.observe(ports.clock.monotonic() - registeredAt);
        this.awaitingApply.push({ lsn, reply });
      },
      error: fail,
    });
    const allowanceMs = Math.floor(store.log.bytesAfter(lsn - 1) / slowestBytesPerMs);
    const deadline = Math.max(
      registeredAt + settings.commitTimeoutMs + allowanceMs,
      this.pending.at(-1)?.deadline ?? 0,
    );
    this.pending.push({ lsn, actor: actor.start(), deadline });
    this.cancelSweep ??= ports.clock.after(settings.commitTimeoutMs, () => this.sweepDeadlines());
  }

  /**
   * The leader's rule, given what each configured voter holds durably. An entry of an earlier term can be on a
   * majority and still be overwritten, so it commits only beneath one of ours.
   */
  evaluate(durableLsns: readonly number[]): void {
    const { log, term } = this.replica.store;
    const lsn = reachedByMajority(durableLsns);
    if (lsn > this.committed && log.holds({ lsn, term })) this.advanceTo(lsn);
  }

  /** For an LSN known to have committed: from a leader, a snapshot or our own watermark. */
  advanceTo(lsn: number): void {
    if (lsn <= this.committed) return;
    this.committed = lsn;
    this.resolveOldest('ack', (registration) => registration.lsn <= lsn);
    this.retained.releaseThrough(lsn);
    this.replica.pump.wake();
  }

  truncatedFrom(lsn: number): void {
    const kept = this.pending.findLastIndex((registration) => registration.lsn < lsn) + 1;
    for (const { actor } of this.pending.splice(kept)) actor.send({ type: 'truncation' });
    this.retained.dropFrom(lsn);
  }

  resolveAll(cause: 'demotion' | 'quorumLost'): void {
    this.resolveOldest(cause, () => true);
  }

  /** Success is sent after apply, and carries its result. */
  deliver(applied: Applied): void {
    const waiter = this.awaitingApply[0]?.lsn === applied.lsn && this.awaitingApply.shift();
    if (waiter) this.replica.tell(waiter.reply, succeed(applied));
  }

  /** For entries that committed, but that this node is not going to apply one by one. */
  abandonReplies(): void {
    for (const { reply } of this.awaitingApply.splice(0)) this.replica.answer(reply, refusals.demotion);
  }

  stop(): void {
    this.resolveAll('demotion');
    this.abandonReplies();
    this.cancelSweep?.();
    this.supervisor.stop();
  }

  /** One timer serves all registrations: a timer each costs more the more there are. */
  private sweepDeadlines(): void {
    const { clock } = this.replica.ports;
    const now = clock.monotonic();
    this.resolveOldest('timeout', ({ deadline }) => deadline <= now);
    const [oldest] = this.pending;
    this.cancelSweep = oldest && clock.after(Math.ceil(oldest.deadline - now), () => this.sweepDeadlines());
  }

  private resolveOldest(type: Resolution, isDue: (registration: Registration) => boolean): void {
    while (this.pending[0] && isDue(this.pending[0])) this.pending.shift()?.actor.send({ type });
  }
}
