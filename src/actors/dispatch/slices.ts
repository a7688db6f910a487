import type { Clock } from '../../ports/clock.js';

type Task = () => void;

/**
 * Runs tasks in the order given: at once while this turn's slice lasts, and otherwise in later turns, so that
 * heartbeats go in between. Callers bound what they add.
 */
export class Slices {
  private added: Task[] = [];
  /** Reversed, so that taking the next is cheap however many wait. */
  private due: Task[] = [];
  /** Undefined until something runs in this turn. */
  private leftMs: number | undefined;
  /** Set while tasks are running. */
  private endsAt: number | undefined;
  private hasStopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly sliceMs: number,
  ) {}

  /** For a running task: whether it may go on. */
  get hasTime(): boolean {
    return this.clock.monotonic() < (this.endsAt ?? -Infinity);
  }

  add(task: Task): void {
    if (this.hasStopped) return;
    this.added.push(task);
    if (this.endsAt === undefined && (this.leftMs ?? Infinity) > 0) this.run();
  }

  /** Drops what waits, and all that is added later. */
  stop(): void {
    this.hasStopped = true;
    [this.added, this.due] = [[], []];
  }

  private run(): void {
    if (this.leftMs === undefined) this.clock.defer(() => this.nextTurn());
    const endsAt = (this.endsAt = this.clock.monotonic() + (this.leftMs ?? this.sliceMs));
    try {
      for (let task = this.take(); task; task = this.hasTime ? this.take() : undefined) task();
    } finally {
      this.leftMs = endsAt - this.clock.monotonic();
      this.endsAt = undefined;
    }
  }

  private nextTurn(): void {
    this.leftMs = undefined;
    if (this.added.length + this.due.length > 0) this.run();
  }

  private take(): Task | undefined {
    if (this.due.length === 0) [this.added, this.due] = [this.due, this.added.reverse()];
    return this.due.pop();
  }
}
