import { createActor, fromCallback, type Actor, type AnyActorLogic, type AnyActorRef } from 'xstate';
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
