import type { Cancel } from '../../ports/clock.js';
import type { AttemptKey, Excess, Launch, WorkerFact } from '../../protocol/worker-messages.js';
import type { Outbox } from './outbox.js';
import { attemptName, isEnd, type EndFact, type RecordedAttempt } from './record.js';
import { launchFailed, lost, type RunEvents } from './runner.js';
import { syncOrWarn, type WorkerPorts, type WorkerSettings } from './settings.js';

const defaultKillGraceMs = 10_000;
const defaultUsageEveryMs = 30_000;

/** An attempt that has not ended. */
interface Live {
  readonly key: AttemptKey;
  /** On the monotonic clock. */
  startedAt?: number;
  cancelTimeLimit?: Cancel;
  /** Set once it has been told to stop. */
  cancelKill?: Cancel;
}

function cancelTimers({ cancelTimeLimit, cancelKill }: Live): void {
  cancelTimeLimit?.();
  cancelKill?.();
}

/** Takes each attempt from its launch until its end is applied, and starts none twice. */
export class Attempts {
  private readonly live = new Map<string, Live>();
  private cancelUsage: Cancel | undefined;
  /** A launch whose sync is under way still starts after a stop. Its time limit is left to the next worker. */
  private isStopped = false;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly ports: WorkerPorts,
    private readonly outbox: Outbox,
  ) {
    for (const { key, limits, exceeded, end } of ports.record.memory.attempts.values()) {
      if (end) {
        if (end.type === 'jobFinish') outbox.add({ type: 'jobStart', ...key });
        outbox.add(end);
      } else {
        const live = { key };
        this.live.set(attemptName(key), live);
        ports.runner.adopt(key, this.eventsOf(live), limits?.memoryBytes);
        if (exceeded && this.live.has(attemptName(key))) this.exceed(live, exceeded);
      }
    }
    this.scheduleUsage();
  }

  isOnRecord(key: AttemptKey): boolean {
    return this.recorded(key) !== undefined;
  }

  launch(launch: Launch): void {
    if (this.isOnRecord(launch)) return;
    const live = this.accept(launch);
    const { key } = live;
    const { timeLimitMs, memoryBytes } = launch;
    if ((timeLimitMs ?? memoryBytes) !== undefined) {
      this.ports.record.append({ type: 'limited', key, limits: { timeLimitMs, memoryBytes } });
    }
    this.ports.record.sync((error) => {
      if (error) this.end(launchFailed(key, `the worker cannot record it: ${error.message}`));
      else if (live.cancelKill) this.end(launchFailed(key, 'it was stopped before it started'));
      else this.ports.runner.start(launch, this.eventsOf(live));
    });
  }

  kill(key: AttemptKey): void {
    if (!this.isOnRecord(key)) {
      this.accept(key);
      return this.end(lost(key, 'the worker has no record of it'));
    }
    const live = this.live.get(attemptName(key));
    if (live) this.terminate(live);
  }

  /** Needs no sync: only a power cut loses the change, and that ends the job too. */
  changeTimeLimit(key: AttemptKey, timeLimitMs: number | null): void {
    const live = this.live.get(attemptName(key));
    const before = this.recorded(key)?.limits;
    if (!live || timeLimitMs === (before?.timeLimitMs ?? null)) return;
    const limits = { ...before, timeLimitMs: timeLimitMs ?? undefined };
    this.ports.record.append({ type: 'limited', key: live.key, limits });
    this.scheduleTimeLimit(live);
  }

  /** Needs no sync: a crash that brings an attempt back only has its end reported again. */
  forgetEnded(applied: readonly WorkerFact[]): void {
    for (const { id, attempt } of applied.filter(isEnd)) {
      this.ports.record.append({ type: 'forgotten', key: { id, attempt } });
      this.ports.runner.discard({ id, attempt });
    }
  }

  stop(): void {
    this.isStopped = true;
    this.cancelUsage?.();
    for (const live of this.live.values()) cancelTimers(live);
  }

  private recorded(key: AttemptKey): RecordedAttempt | undefined {
    return this.ports.record.memory.attempts.get(attemptName(key));
  }

  private accept({ id, attempt }: AttemptKey): Live {
    const live = { key: { id, attempt } };
    this.ports.record.append({ type: 'accepted', key: live.key });
    this.live.set(attemptName(live.key), live);
    return live;
  }

  private eventsOf(live: Live): RunEvents {
    return {
      onStart: (ageMs = 0) => {
        live.startedAt = this.ports.clock.monotonic() - ageMs;
        this.scheduleTimeLimit(live);
        this.outbox.add({ type: 'jobStart', ...live.key });
      },
      onOverMemory: () => this.exceed(live, 'memory-limit'),
      onEnd: (fact) => {
        const exceeded = this.recorded(live.key)?.exceeded;
        this.end(exceeded && fact.type === 'jobFinish' ? { ...fact, exceeded } : fact);
      },
    };
  }

  private scheduleTimeLimit(live: Live): void {
    const { clock } = this.ports;
    const limitMs = this.recorded(live.key)?.limits?.timeLimitMs;
    live.cancelTimeLimit?.();
    if (limitMs === undefined || live.startedAt === undefined || this.isStopped) return;
    const leftMs = Math.max(0, live.startedAt + limitMs - clock.monotonic());
    live.cancelTimeLimit = clock.after(leftMs, () => this.exceed(live, 'time-limit'));
  }

  /** The first cause to stop an attempt is the one reported. Memory gets no grace, in which it could take the rest. */
  private exceed(live: Live, limit: Excess): void {
    const { record, runner } = this.ports;
    if (!live.cancelKill && !this.recorded(live.key)?.exceeded) {
      record.append({ type: 'exceeded', key: live.key, limit });
      // The result must not outlast its cause.
      syncOrWarn(this.ports);
    }
    if (limit === 'memory-limit') runner.signal(live.key, 'SIGKILL');
    else this.terminate(live);
  }

  private terminate(live: Live): void {
    if (live.cancelKill) return;
    const { clock, runner } = this.ports;
    const graceMs = this.settings.killGraceMs ?? defaultKillGraceMs;
    live.cancelKill = clock.after(graceMs, () => runner.signal(live.key, 'SIGKILL'));
    runner.signal(live.key, 'SIGTERM');
  }

  private end(fact: EndFact): void {
    const live = this.live.get(attemptName(fact));
    if (live) cancelTimers(live);
    this.live.delete(attemptName(fact));
    this.ports.record.append({ type: 'ended', fact });
    this.outbox.add(fact);
    if (fact.type === 'jobFail') this.ports.logger.warn(fact, 'an attempt failed without a result');
  }

  private scheduleUsage(): void {
    this.cancelUsage = this.ports.clock.after(this.settings.usageEveryMs ?? defaultUsageEveryMs, () => {
      for (const { key } of this.live.values()) {
        const usage = this.ports.runner.usage(key);
        if (usage) this.outbox.add({ type: 'jobUsage', ...key, usage });
      }
      this.scheduleUsage();
    });
  }
}
