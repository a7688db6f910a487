import type { Random } from '../../src/ports/random.js';

/** A seeded source: a Weyl sequence through a multiply-and-shift mixer. */
export class SimRandom implements Random {
  constructor(private counter: number) {
    this.counter = this.word();
  }

  fraction() {
    return this.word() / 2 ** 32;
  }

  id() {
    return [this.word(), this.word()].map((word) => word.toString(36)).join('');
  }

  between(low: number, high: number) {
    return low + this.fraction() * (high - low);
  }

  below(count: number) {
    return Math.floor(this.fraction() * count);
  }

  chance(probability: number) {
    return this.fraction() < probability;
  }

  pick<T>(items: readonly T[]) {
    return items[this.below(items.length)]!;
  }

  /** An independent stream, so that one part drawing more often does not reshuffle the others. */
  fork() {
    return new SimRandom(this.word());
  }

  private word() {
    let word = (this.counter = (this.counter + 0x9e3779b9) | 0);
    word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
    word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
    return (word ^ (word >>> 16)) >>> 0;
  }
}
