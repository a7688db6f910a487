export interface LogBounds {
  readonly bytes: number;
  readonly count: number;
}

/** Decides which logs of ended attempts must go. */
export class LogRetention {
  /** Sizes by file name, oldest first. */
  private readonly kept = new Map<string, number>();
  private keptBytes = 0;

  constructor(private readonly bounds: LogBounds) {}

  /** Takes the newest log, and returns those to remove. One that could never fit goes alone, and spares the rest. */
  add(file: string, bytes: number): string[] {
    this.drop(file);
    if (bytes > this.bounds.bytes) return [file];
    this.kept.set(file, bytes);
    this.keptBytes += bytes;
    const excess: string[] = [];
    while (this.keptBytes > this.bounds.bytes || this.kept.size > this.bounds.count) {
      const [oldest = file] = this.kept.keys();
      this.drop(oldest);
      excess.push(oldest);
    }
    return excess;
  }

  private drop(file: string): void {
    this.keptBytes -= this.kept.get(file) ?? 0;
    this.kept.delete(file);
  }
}
