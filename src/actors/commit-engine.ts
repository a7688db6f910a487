import { createActor, type Actor } from 'xstate';
import type { Resolution } from '../machines/commit.js';
import type { Cancel } from '../ports/clock.js';
import { refuse, succeed, type Refusal, type Reply } from '../protocol/result.js';
import { reachedByMajority } from '../raft/quorum.js';
import type { Applied } from '../state/apply.js';
import { commitLogic } from './commit-logic.js';
import type { Replica } from './replica.js';
import { RetainedFacts } from './retained-facts.js';
import { Supervisor } from './supervision.js';

const maxRegistrationsPerVcpu = 1024;
const maxUncommittedBytes = 32 * 1024 * 1024;

const retry = 'it may still commit, so retry with the same key';
const refusals: Record<Exclude<Resolution, 'ack'>, Refusal> = {
  timeout: refuse('commit_timeout', `no majority acknowledged the request in time; ${retry}`),
  demotion: refuse('demoted', `the leader lost its role before the request committed; ${retry}`),
  truncation: refuse('truncated', `a newer leader overwrote this copy of the request; ${retry}`),
  quorumLost: refuse('quorum_lost', `the leader lost its majority before the request committed; ${retry}`),
};

interface Registration {
  readonly actor: Actor<typeof commitLogic>;
  readonly deadline: number;
}

/** The only writer of `committedLsn`. It outlives terms, so a request that committed always gets its reply. */
export class CommitEngine {
  private committed = 0;
  readonly retained: RetainedFacts;
  /** By LSN, and so by deadline. */
  private readonly pending = new Map<number, Registration>();
  private readonly awaitingApply = new Map<number, Reply<Applied>>();
  private readonly supervisor: Supervisor;
  private cancelSweep: Cancel | undefined;

  constructor(private readonly replica: Replica) {
    this.supervisor = new Supervisor(replica.supervisor.actor, 'commitEngine');
    this.retained = new RetainedFacts(replica.ports, replica.settings.factBacklogWarnMs);
  }

  get committedLsn(): number {
    return this.committed;
  }

  get pendingCount(): number {
    return this.pending.size;
  }

  get maxPending(): number {
    return maxRegistrationsPerVcpu * this.replica.settings.vcpus;
  }

  /** Why one more command must not be appended, if it must not. */
  overload(): Refusal | undefined {
    if (this.pending.size >= this.maxPending) {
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
    const { ports, settings, fail, answer, host } = this.replica;
    const registeredAt = ports.clock.monotonic();
    const actor = createActor(commitLogic, { id: `commit-${lsn}`, parent: this.supervisor.actor });
    actor.subscribe({
      complete: () => {
        const outcome = actor.getSnapshot().context.outcome ?? 'demotion';
        this.pending.delete(lsn);
        host.meters.resolutions[outcome]++;
        if (outcome === 'ack') host.meters.commitLatency.observe(ports.clock.monotonic() - registeredAt);
        if (outcome === 'ack') this.awaitingApply.set(lsn, reply);
        else answer(reply, refusals[outcome]);
      },
      error: fail,
    });
    this.pending.set(lsn, { actor: actor.start(), deadline: registeredAt + settings.commitTimeoutMs });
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
    for (const [pendingLsn, { actor }] of this.pending) {
      if (pendingLsn > lsn) break;
      actor.send({ type: 'ack' });
    }
    this.retained.releaseThrough(lsn);
    this.replica.pump.wake();
  }

  truncatedFrom(lsn: number): void {
    for (const [pendingLsn, { actor }] of this.pending) if (pendingLsn >= lsn) actor.send({ type: 'truncation' });
    this.retained.dropFrom(lsn);
  }

  resolveAll(cause: 'demotion' | 'quorumLost'): void {
    for (const { actor } of this.pending.values()) actor.send({ type: cause });
  }

  /** Success is sent after apply, and carries its result. */
  deliver(applied: Applied): void {
    const reply = this.awaitingApply.get(applied.lsn);
    if (!reply) return;
    this.awaitingApply.delete(applied.lsn);
    this.replica.tell(reply, succeed(applied));
  }

  /** For entries that committed, but that this node is not going to apply one by one. */
  abandonReplies(): void {
    for (const reply of this.awaitingApply.values()) this.replica.answer(reply, refusals.demotion);
    this.awaitingApply.clear();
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
    this.cancelSweep = undefined;
    for (const { actor, deadline } of this.pending.values()) {
      if (deadline > now) {
        this.cancelSweep = clock.after(Math.ceil(deadline - now), () => this.sweepDeadlines());
        return;
      }
      actor.send({ type: 'timeout' });
    }
  }
}
