import { createActor, fromCallback, type Actor, type AnyActorLogic, type AnyActorRef } from 'xstate';
import type { Cancel, Clock } from '../ports/clock.js';
import { censusOf } from './census.js';

const hostLogic = fromCallback(() => {});
const firstRestartMs = 100;
const longestRestartMs = 5000;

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

/**
 * Keeps something running. `start` returns how to stop it, and is called again, with backoff, after it calls `fail`.
 */
export function restartOnFailure(
  clock: Clock,
  report: (error: unknown) => void,
  start: (fail: (error: unknown) => void) => Cancel,
): Cancel {
  let delayMs = firstRestartMs;
  let stop: Cancel = () => {};
  let ended = false;

  function run(): void {
    const startedAt = clock.monotonic();
    let failed = false;
    stop = start((error) => {
      if (failed) return;
      failed = true;
      report(error);
      // Deferred, because `start` may not have returned yet.
      clock.defer(() => {
        if (ended) return;
        stop();
        if (clock.monotonic() - startedAt > longestRestartMs) delayMs = firstRestartMs;
        stop = clock.after(delayMs, run);
        delayMs = Math.min(delayMs * 2, longestRestartMs);
      });
    });
  }

  run();
  return () => {
    ended = true;
    stop();
  };
}
