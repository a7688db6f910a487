import { limits } from './limits.js';

const maxParts = 10_000;
const maxIndex = 999_999_999_999;

interface Part {
  readonly first: number;
  readonly last: number;
  readonly step: number;
}

/** How many of the `sorted` items come before the first that `isPast`. */
export function countBefore<Item>(sorted: readonly Item[], isPast: (item: Item) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(sorted[middle] as Item)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The indexes of an array's tasks, in ascending order, without listing them. */
export class TaskIndexes {
  readonly size: number;

  /** How many indexes come before each part. */
  private readonly offsets: readonly number[];

  private constructor(private readonly parts: readonly Part[]) {
    let size = 0;
    this.offsets = parts.map(({ first, last, step }) => {
      const offset = size;
      size += (last - first) / step + 1;
      return offset;
    });
    this.size = size;
  }

  /** Lines are numbered from 1. */
  static ofLines(count: number): TaskIndexes {
    return new TaskIndexes([{ first: 1, last: count, step: 1 }]);
  }

  /** Reads `1-100`, `0-9:3` or `1,4,7-9`, and returns what is wrong with anything else. */
  static parse(range: string): TaskIndexes | string {
    const texts = range.split(',', maxParts + 1);
    if (texts.length > maxParts) return `a range has at most ${maxParts} parts`;
    const parts: Part[] = [];
    for (const text of texts) {
      const [, from, to = from, by = '1'] = /^(\d{1,15})(?:-(\d{1,15})(?::(\d{1,15}))?)?$/.exec(text.trim()) ?? [];
      const [first, end, step] = [Number(from), Number(to), Number(by)];
      if (from === undefined) return `${JSON.stringify(text.slice(0, 40))} is not like 7, 1-100 or 1-100:5`;
      if (end < first || step === 0) return `${text.trim()} must count upwards`;
      if (end > maxIndex) return `an index is at most ${maxIndex}`;
      parts.push({ first, last: end - ((end - first) % step), step });
    }
    parts.sort((a, b) => a.first - b.first);
    const overlap = parts.find(({ first }, index) => first <= (parts[index - 1]?.last ?? -1));
    if (overlap) return `its parts overlap at ${overlap.first}`;
    const indexes = new TaskIndexes(parts);
    return indexes.size > limits.tasks ? `an array has at most ${limits.tasks} tasks, not ${indexes.size}` : indexes;
  }

  has(index: number): boolean {
    return this.after(index - 1) === index;
  }

  /** How many indexes are below this one, which must be among them. */
  positionOf(index: number): number {
    const which = countBefore(this.parts, ({ last }) => last >= index);
    const { first, step } = this.parts[which] as Part;
    return (this.offsets[which] ?? 0) + (index - first) / step;
  }

  at(position: number): number | undefined {
    const which = countBefore(this.offsets, (offset) => offset > position) - 1;
    const part = position < this.size ? this.parts[which] : undefined;
    return part && part.first + (position - (this.offsets[which] ?? 0)) * part.step;
  }

  /** The least index above `index`. */
  after(index: number): number | undefined {
    const part = this.parts[countBefore(this.parts, ({ last }) => last > index)];
    if (!part || index < part.first) return part?.first;
    return index + part.step - ((index - part.first) % part.step);
  }
}
