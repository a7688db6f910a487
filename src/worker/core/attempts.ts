import type { Cancel } from '../../ports/clock.js';
import type { AttemptKey, Excess, Launch, WorkerFact } from '../../protocol/worker-messages.js';
import type { Outbox } from './outbox.js';
import { isEnd } from './record.js';
import { attemptName, launchFailed, lost, type EndFact, type RunEvents } from './runner.js';
import type { WorkerPorts, WorkerSettings } from './settings.js';

const defaultUsageEveryMs = 30_000;

/** An attempt that has not ended. */
interface Live {
  readonly key: AttemptKey;
  /** Set while it waits for its sync, and so is not yet the runner's. */
  launch?: Launch;
  isKilled?: true;
  hasStarted?: true;
  exceeded?: Excess;
}

/** Takes each attempt from its launch until its end is applied, and starts none twice. */
export class Attempts {
  private readonly live = new Map<string, Live>();
  private cancelUsage: Cancel | undefined;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly ports: WorkerPorts,
    private readonly outbox: Outbox,
  ) {
    for (const { key, limits, exceeded, end } of ports.record.memory.attempts.values()) {
      if (end) {
        if (end.type === 'jobFinish') outbox.add({ type: 'jobStart', ...key });
        outbox.add(end);
        continue;
      }
      if (ports.runner.adopt(key, this.eventsOf(this.follow(key)), { ...limits, exceeded })) continue;
      // The last worker died before it handed this on. The hello will not list it, so the leader launches it again.
      this.live.delete(attemptName(key));
      ports.record.append({ type: 'forgotten', key });
    }
    this.scheduleUsage();
  }

  isOnRecord(key: AttemptKey): boolean {
    return this.ports.record.memory.attempts.has(attemptName(key));
  }

  /** Those that are accepted, and have neither started nor failed to. */
  launching(): AttemptKey[] {
    return [...this.live.values()].filter(({ hasStarted }) => !hasStarted).map(({ key }) => key);
  }

  launch(launch: Launch): void {
    if (this.isOnRecord(launch)) return;
    const live = this.accept(launch);
    live.launch = launch;
    this.outbox.expect(launch);
    this.ports.record.sync((error) => {
      const latest = live.launch ?? launch;
      live.launch = undefined;
      if (error) this.end(launchFailed(launch, `the worker cannot record it: ${error.message}`));
      else if (live.isKilled) this.end(launchFailed(launch, 'it was stopped before it started'));
      else this.ports.runner.start(latest, this.eventsOf(live));
    });
  }

  kill(key: AttemptKey, warns?: boolean): void {
    if (!this.isOnRecord(key)) {
      this.accept(key);
      return this.end(lost(key, 'the worker has no record of it'));
    }
    const live = this.live.get(attemptName(key));
    if (live?.launch) live.isKilled = true;
    else if (live) this.ports.runner.stop(live.key, warns);
  }

  changeTimeLimit(key: AttemptKey, timeLimitMs: number | null): void {
    const live = this.live.get(attemptName(key));
    if (live?.launch) live.launch = { ...live.launch, timeLimitMs: timeLimitMs ?? undefined };
    else if (live) this.ports.runner.changeTimeLimit(live.key, timeLimitMs);
  }

  /** Needs no sync: a crash that brings an attempt back only has its end reported again. */
  forgetEnded(applied: readonly WorkerFact[]): void {
    for (const { id, attempt } of applied.filter(isEnd)) {
      this.ports.record.append({ type: 'forgotten', key: { id, attempt } });
      this.ports.runner.discard({ id, attempt });
    }
  }

  stop(): void {
    this.cancelUsage?.();
  }

  private accept({ id, attempt }: AttemptKey): Live {
    this.ports.record.append({ type: 'accepted', key: { id, attempt } });
    return this.follow({ id, attempt });
  }

  private follow(key: AttemptKey): Live {
    const live = { key };
    this.live.set(attemptName(key), live);
    return live;
  }

  private eventsOf(live: Live): RunEvents {
    return {
      onStart: () => {
        live.hasStarted = true;
        this.outbox.add({ type: 'jobStart', ...live.key });
      },
      onExceeded: (excess) => {
        live.exceeded = excess;
        this.reportUsage(live);
      },
      onEnd: (fact) => this.end(fact),
    };
  }

  private end(fact: EndFact): void {
    this.live.delete(attemptName(fact));
    this.ports.record.append({ type: 'ended', fact });
    this.outbox.add(fact);
    if (fact.type === 'jobFail') this.ports.logger.warn(fact, 'an attempt failed without a result');
  }

  private reportUsage({ key, exceeded }: Live): void {
    const usage = this.ports.runner.usage(key);
    if (usage) this.outbox.add({ type: 'jobUsage', ...key, usage, ...(exceeded && { exceeded }) });
  }

  private scheduleUsage(): void {
    this.cancelUsage = this.ports.clock.after(this.settings.usageEveryMs ?? defaultUsageEveryMs, () => {
      for (const live of this.live.values()) this.reportUsage(live);
      this.scheduleUsage();
    });
  }
}
