import type { Clock } from '../ports/clock.js';
import type { Sliced } from '../protocol/sliced.js';

/** How long callers may keep the event loop from heartbeats and acknowledgements, give or take one task. */
const sliceMs = 6;

type Task = () => void;

/** Whose work it is. `connection` is any object that stands for one. */
export interface Party {
  readonly owner: string;
  readonly connection: object;
}

const longReads = {};

/** An owner's large requests are read one at a time, whatever their connections, since half-read ones take memory. */
export function longReadsOf(owner: string): Party {
  return { owner, connection: longReads };
}

/** Moves a map's first entry to its end, and returns it. */
function rotate<Key, Value>(map: Map<Key, Value>): [Key, Value] | undefined {
  const [first] = map;
  if (first && map.size > 1 && map.delete(first[0])) map.set(...first);
  return first;
}

/**
 * Shares the event loop. Work runs at once while the present turn has time left; the rest waits for later turns, which
 * go round the owners, and round each owner's connections. The limits on calls in flight bound what waits.
 */
export class Turns {
  private readonly waiting = new Map<string, Map<object, Task[]>>();
  private spentMs = 0;
  private isTurnOpen = false;
  /** When the outermost task that is running began. A task may give rise to many more. */
  private startedAt: number | undefined;

  constructor(private readonly clock: Clock) {}

  /** Whether `take` would run a task at once. */
  get isFree(): boolean {
    if (this.startedAt !== undefined) return this.spentMs + this.clock.monotonic() - this.startedAt < sliceMs;
    return this.spentMs < sliceMs && this.waiting.size === 0;
  }

  take(party: Party, task: Task): void {
    if (this.isFree) this.run(task);
    else this.tasksOf(party).push(task);
  }

  /** For the next part of work that has begun: what came later on its connection stays behind it. */
  takeNext(party: Party, task: Task): void {
    if (this.isFree) this.run(task);
    else this.tasksOf(party).unshift(task);
  }

  /** Sees `work` through, in as many turns as it takes and ahead of the connection's other tasks. */
  finish<Value>(party: Party, work: Sliced<Value>, done: (value: Value) => void, fail: (error: unknown) => void): void {
    const proceed = (): void => {
      let step;
      try {
        do step = work.next();
        while (!step.done && this.isFree);
      } catch (error) {
        return fail(error);
      }
      if (step.done) done(step.value);
      else this.tasksOf(party).unshift(proceed);
    };
    this.takeNext(party, proceed);
  }

  /** Like `finish`, but behind what already waits. */
  complete<Value>(party: Party, work: Sliced<Value>): Promise<Value> {
    return new Promise((resolve, reject) => this.take(party, () => this.finish(party, work, resolve, reject)));
  }

  private tasksOf({ owner, connection }: Party): Task[] {
    const connections = this.waiting.get(owner) ?? new Map<object, Task[]>();
    const tasks = connections.get(connection) ?? [];
    this.waiting.set(owner, connections.set(connection, tasks));
    return tasks;
  }

  private run(task: Task): void {
    if (!this.isTurnOpen) {
      this.isTurnOpen = true;
      this.clock.defer(() => this.nextTurn());
    }
    if (this.startedAt !== undefined) return task();
    const startedAt = (this.startedAt = this.clock.monotonic());
    try {
      task();
    } finally {
      this.startedAt = undefined;
      this.spentMs += this.clock.monotonic() - startedAt;
    }
  }

  private nextTurn(): void {
    this.isTurnOpen = false;
    this.spentMs = 0;
    for (let first = rotate(this.waiting); first; first = this.spentMs < sliceMs ? rotate(this.waiting) : undefined) {
      const [owner, connections] = first;
      const [connection, tasks] = rotate(connections) ?? [{}, []];
      const task = tasks.shift();
      if (tasks.length === 0 && connections.delete(connection) && connections.size === 0) this.waiting.delete(owner);
      if (task) this.run(task);
    }
  }
}
