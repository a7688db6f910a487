import { createActor, fromCallback, type Actor, type AnyActorLogic, type AnyActorRef } from 'xstate';
import type { Cancel } from '../../ports/clock.js';
import type { Ports } from '../consensus/contract.js';
import { censusOf } from './census.js';

const hostLogic = fromCallback(() => {});

/**
 * A node of the supervision tree whose children come and go. It is a callback actor because a machine would keep a
 * record of every child that it ever had.
 */
export class Supervisor {
  readonly actor: AnyActorRef;
  private readonly children = new Set<AnyActorRef>();

  constructor(parent: AnyActorRef, id: string) {
    this.actor = createActor(hostLogic, { id, parent }).start();
    censusOf(parent)?.enrol(this.actor);
  }

  /** Makes a child, not yet started. `send` does not throw when an action does, so `onError` is not optional. */
  spawn<Logic extends AnyActorLogic>(logic: Logic, id: string, onError: (error: unknown) => void): Actor<Logic> {
    const child = createActor<AnyActorLogic>(logic, { id, parent: this.actor });
    this.children.add(child);
    censusOf(child)?.enrol(child);
    child.subscribe({
      complete: () => this.children.delete(child),
      error: (error) => {
        this.children.delete(child);
        onError(error);
      },
    });
    return child as Actor<Logic>;
  }

  stop(): void {
    for (const child of [...this.children]) stopChild(child);
    stopChild(this.actor);
  }
}

/** XState lets only a parent stop a child, and offers that to machines alone; this is the call that they make. */
export function stopChild(child: AnyActorRef): void {
  (child as unknown as { _stop(): void })._stop();
}

/**
 * XState lists every living actor in a Map that it never reads. With an actor for each commit, that Map keeps them all
 * alive until a full collection.
 */
export function stopListingActors({ system }: AnyActorRef): void {
  Object.assign(system, { _register: (sessionId: string) => sessionId });
}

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
