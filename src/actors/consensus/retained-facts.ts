import type { Ports } from './contract.js';

/** A fact has no registration and no timeout. This only warns when facts have waited too long for a majority. */
export class RetainedFacts {
  /** Uncommitted facts, oldest first; a subset of the log's uncommitted entries, and bounded with them. */
  private facts: { readonly lsn: number; readonly since: number }[] = [];
  private isWatching = false;

  constructor(
    private readonly ports: Pick<Ports, 'clock' | 'logger'>,
    private readonly warnAfterMs: number,
  ) {}

  get count(): number {
    return this.facts.length;
  }

  get oldestAgeMs(): number {
    const now = this.ports.clock.monotonic();
    return now - (this.facts[0]?.since ?? now);
  }

  add(lsn: number): void {
    this.facts.push({ lsn, since: this.ports.clock.monotonic() });
    if (!this.isWatching) this.watch(this.warnAfterMs);
  }

  releaseThrough(lsn: number): void {
    if (this.facts.length > 0) this.facts = this.facts.filter((fact) => fact.lsn > lsn);
  }

  dropFrom(lsn: number): void {
    this.facts = this.facts.filter((fact) => fact.lsn < lsn);
  }

  private watch(delayMs: number): void {
    this.isWatching = true;
    this.ports.clock.after(delayMs, () => {
      this.isWatching = false;
      if (this.count === 0) return;
      const ageMs = Math.ceil(this.oldestAgeMs);
      if (ageMs < this.warnAfterMs) return this.watch(this.warnAfterMs - ageMs);
      this.ports.logger.warn({ count: this.count, ageMs }, 'retained facts are still waiting for a majority');
      this.watch(this.warnAfterMs);
    });
  }
}
