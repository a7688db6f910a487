import type { Actor, AnyActorLogic } from 'xstate';
import type { Cancel } from '../ports/clock.js';
import type { Ports } from './contract.js';
import { stopChild, type Supervisor } from './supervision.js';

const firstRestartMs = 100;
const longestRestartMs = 5000;

interface Child<Logic extends AnyActorLogic> {
  readonly id: string;
  readonly logic: Logic;
  onStart?(actor: Actor<Logic>): void;
  /** Stopping an actor runs no exit action, so what its states hold is ended here. */
  onStop?(): void;
}

/** Keeps one actor running: one that fails is started afresh, with backoff. */
export class Restarter<Logic extends AnyActorLogic> {
  /** Absent between a failure and the next start. */
  actor: Actor<Logic> | undefined;
  private delayMs = firstRestartMs;
  private cancelRestart: Cancel | undefined;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly ports: Pick<Ports, 'clock' | 'logger'>,
    private readonly child: Child<Logic>,
  ) {
    this.start();
  }

  stop(): void {
    const { actor } = this;
    this.cancelRestart?.();
    if (!actor) return;
    stopChild(actor);
    this.actor = undefined;
    this.child.onStop?.();
  }

  private start(): void {
    const { clock, logger } = this.ports;
    const { id, logic } = this.child;
    const startedAt = clock.monotonic();
    const actor = this.supervisor.spawn(logic, id, (error) => {
      logger.error({ err: error }, `the actor "${id}" failed; restarting it`);
      // Deferred, because whoever sent the event is still in the middle of its own step.
      clock.defer(() => actor === this.actor && this.restart(clock.monotonic() - startedAt));
    });
    this.actor = actor.start();
    this.child.onStart?.(actor);
  }

  private restart(livedMs: number): void {
    this.stop();
    if (livedMs > longestRestartMs) this.delayMs = firstRestartMs;
    this.cancelRestart = this.ports.clock.after(this.delayMs, () => this.start());
    this.delayMs = Math.min(this.delayMs * 2, longestRestartMs);
  }
}
