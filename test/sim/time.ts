import type { Clock } from '../../src/ports/clock.js';

interface Happening {
  at: number;
  order: number;
  task: (() => void) | undefined;
}

const isBefore = (a: Happening, b: Happening) => a.at < b.at || (a.at === b.at && a.order < b.order);
export const epochMs = Date.UTC(2030, 0, 1);
const deferMs = 0.005;

/** Virtual time: one ordered queue of everything that will happen. */
export class SimTime {
  now = 0;
  steps = 0;
  private readonly heap: Happening[] = [];
  private scheduled = 0;

  after(delayMs: number, task: () => void) {
    const happening: Happening = { at: this.now + delayMs, order: this.scheduled++, task };
    const { heap } = this;
    let index = heap.length;
    for (let parent; index > 0 && isBefore(happening, heap[(parent = (index - 1) >> 1)]!); index = parent) {
      heap[index] = heap[parent]!;
    }
    heap[index] = happening;
    return () => void (happening.task = undefined);
  }

  /** Runs the next happening, or else moves to `limit` and returns false. */
  step(limit: number) {
    while (this.heap[0] && this.heap[0].at <= limit) {
      const { at, task } = this.pop();
      if (!task) continue;
      this.now = at;
      this.steps++;
      task();
      return true;
    }
    this.now = limit;
    return false;
  }

  private pop() {
    const { heap } = this;
    const first = heap[0]!;
    const last = heap.pop()!;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[index] = heap[child]!;
      index = child;
    }
    if (heap.length > 0) heap[index] = last;
    return first;
  }
}

/** One run of a program. Whatever it is given passes through here, so that it can be frozen or ended. */
export class SimProcess {
  isAlive = true;
  isPaused = false;
  readonly clock: Clock;
  private readonly backlog = { input: [] as (() => void)[], timers: [] as (() => void)[] };

  constructor(
    readonly host: string,
    private readonly time: SimTime,
    /** Its offset may be changed at any time, which steps the wall clock. */
    skew = { rate: 1, offsetMs: 0 },
    private readonly afterTask = () => {},
  ) {
    const { rate } = skew;
    this.clock = {
      now: () => Math.floor(epochMs + skew.offsetMs + time.now * rate),
      monotonic: () => time.now * rate,
      defer: (task) => void time.after(deferMs, () => this.run(task)),
      after: (delayMs, task) => {
        let isCancelled = false;
        const cancel = time.after(delayMs / rate, () => this.run(() => isCancelled || task(), 'timers'));
        return () => {
          isCancelled = true;
          cancel();
        };
      },
    };
  }

  run(task: () => void, kind: 'input' | 'timers' = 'input') {
    if (!this.isAlive) return;
    if (this.isPaused) return void this.backlog[kind].push(task);
    task();
    this.afterTask();
  }

  resume() {
    this.isPaused = false;
    for (const task of this.backlog.input.splice(0)) this.run(task);
    for (const task of this.backlog.timers.splice(0)) this.time.after(deferMs, () => this.run(task, 'timers'));
  }
}
