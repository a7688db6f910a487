import type { Cancel, Clock } from '../../ports/clock.js';
import type { Excess } from '../../protocol/worker-messages.js';

export type StopSignal = 'SIGTERM' | 'SIGKILL';

/** When a started attempt is sent which signal, and for what cause. The first cause is the one that is reported. */
export class Stopping {
  /** The strongest signal so far. */
  sent: StopSignal | undefined;
  exceeded: Excess | undefined;
  private cancelTimeLimit: Cancel | undefined;
  private cancelGrace: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly send: (signal: StopSignal) => void,
  ) {}

  /** Replaces the time limit. `endsAt` is on the monotonic clock. */
  limitTo(endsAt: number, graceMs: number): void {
    const { clock } = this;
    this.cancelTimeLimit?.();
    if (endsAt === Infinity || this.sent) return;
    const leftMs = Math.max(0, endsAt - clock.monotonic());
    this.cancelTimeLimit = clock.after(leftMs, () => this.terminate(graceMs, 'time-limit'));
  }

  terminate(graceMs: number, cause?: Excess): void {
    if (this.sent) return;
    this.cancelGrace = this.clock.after(graceMs, () => this.kill());
    this.signal('SIGTERM', cause);
  }

  kill(cause?: Excess): void {
    this.cancelGrace?.();
    this.signal('SIGKILL', cause);
  }

  /** No process is left. */
  release(): void {
    this.cancelTimeLimit?.();
    this.cancelGrace?.();
  }

  private signal(signal: StopSignal, cause: Excess | undefined): void {
    if (!this.sent) this.exceeded = cause;
    this.sent = signal;
    this.cancelTimeLimit?.();
    this.send(signal);
  }
}

/** When a started attempt is warned of its time limit: once, and again only if the limit is then put off far enough. */
export class WarningTimer {
  /** When the last warning was due, on the monotonic clock. */
  private lastDueAt: number | undefined;
  private cancel: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly beforeMs: number,
    private readonly warn: () => void,
  ) {}

  /** Replaces the time limit. */
  limitTo(startedAt: number, timeLimitMs: number): void {
    this.release();
    // At the very start, a warning would find no handler yet and end the job.
    const dueAt = startedAt + (timeLimitMs > this.beforeMs ? timeLimitMs - this.beforeMs : timeLimitMs / 2);
    const leftMs = dueAt - this.clock.monotonic();
    const isGiven = this.lastDueAt !== undefined && (dueAt <= this.lastDueAt || leftMs <= 0);
    if (dueAt === Infinity || isGiven) return;
    this.cancel = this.clock.after(Math.max(0, leftMs), () => {
      this.lastDueAt = dueAt;
      this.warn();
    });
  }

  release(): void {
    this.cancel?.();
  }
}
