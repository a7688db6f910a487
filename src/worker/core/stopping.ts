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
