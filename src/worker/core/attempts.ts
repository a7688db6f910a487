import type { Cancel } from '../../ports/clock.js';
import type { AttemptKey, Launch, WorkerFact } from '../../protocol/worker-messages.js';
import type { Outbox } from './outbox.js';
import { attemptName, isEnd, type EndFact } from './record.js';
import { launchFailed, lost, type RunEvents } from './runner.js';
import type { WorkerPorts, WorkerSettings } from './settings.js';

const defaultKillGraceMs = 10_000;
const defaultUsageEveryMs = 30_000;

/** An attempt that has not ended. */
interface Live {
  readonly key: AttemptKey;
  /** Set once it has been told to stop. */
  cancelKill?: Cancel;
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
    for (const { key, end } of ports.record.memory.attempts.values()) {
      if (end) {
        if (end.type === 'jobFinish') outbox.add({ type: 'jobStart', ...key });
        outbox.add(end);
      } else {
        this.live.set(attemptName(key), { key });
        ports.runner.adopt(key, this.eventsOf(key));
      }
    }
    this.scheduleUsage();
  }

  isOnRecord(key: AttemptKey): boolean {
    return this.ports.record.memory.attempts.has(attemptName(key));
  }

  launch(launch: Launch): void {
    if (this.isOnRecord(launch)) return;
    const live = this.accept(launch);
    const { key } = live;
    this.ports.record.sync((error) => {
      if (error) this.end(launchFailed(key, `the worker cannot record it: ${error.message}`));
      else if (live.cancelKill) this.end(launchFailed(key, 'it was stopped before it started'));
      else this.ports.runner.start(launch, this.eventsOf(key));
    });
  }

  kill(key: AttemptKey): void {
    if (!this.isOnRecord(key)) {
      this.accept(key);
      return this.end(lost(key, 'the worker has no record of it'));
    }
    const live = this.live.get(attemptName(key));
    if (!live || live.cancelKill) return;
    const { clock, runner } = this.ports;
    const graceMs = this.settings.killGraceMs ?? defaultKillGraceMs;
    live.cancelKill = clock.after(graceMs, () => runner.signal(key, 'SIGKILL'));
    runner.signal(key, 'SIGTERM');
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
    for (const live of this.live.values()) live.cancelKill?.();
  }

  private accept({ id, attempt }: AttemptKey): Live {
    const live = { key: { id, attempt } };
    this.ports.record.append({ type: 'accepted', key: live.key });
    this.live.set(attemptName(live.key), live);
    return live;
  }

  private eventsOf(key: AttemptKey): RunEvents {
    return { onStart: () => this.outbox.add({ type: 'jobStart', ...key }), onEnd: (fact) => this.end(fact) };
  }

  private end(fact: EndFact): void {
    this.live.get(attemptName(fact))?.cancelKill?.();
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
