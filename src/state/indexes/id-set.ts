const maxBlockSize = 1024;

/** The first index below `length` at which `isReached` holds, or else `length`. It must hold from there on. */
export function firstIndex(length: number, isReached: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isReached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function lowerBound(ids: readonly number[], id: number): number {
  return firstIndex(ids.length, (index) => (ids[index] ?? Infinity) >= id);
}

/** A sorted set of numbers, in blocks, so that a change costs the same among a million as among a thousand. */
export class IdSet {
  size = 0;
  /** Sorted blocks, in ascending order. No block is empty. */
  private readonly blocks: number[][] = [];

  count(id: number, sign: Sign): void {
    if (sign > 0) this.add(id);
    else this.delete(id);
  }

  add(id: number): void {
    const last = this.blocks.at(-1);
    if (!last || id > (last.at(-1) ?? 0)) {
      if (last && last.length < maxBlockSize) last.push(id);
      else this.blocks.push([id]);
    } else {
      const index = this.blockFor(id);
      const block = this.blocks[index] ?? last;
      const position = lowerBound(block, id);
      if (block[position] === id) return;
      block.splice(position, 0, id);
      if (block.length > maxBlockSize) this.blocks.splice(index + 1, 0, block.splice(maxBlockSize / 2));
    }
    this.size++;
  }

  delete(id: number): void {
    const index = this.blockFor(id);
    const block = this.blocks[index] ?? [];
    const position = lowerBound(block, id);
    if (block[position] !== id) return;
    block.splice(position, 1);
    if (block.length === 0) this.blocks.splice(index, 1);
    this.size--;
  }

  /** The least member above `id`. */
  after(id: number): number | undefined {
    const block = this.blocks[this.blockFor(id + 1)];
    return block?.[lowerBound(block, id + 1)];
  }

  /** The greatest member below `id`. */
  before(id: number): number | undefined {
    const index = this.blockFor(id);
    const block = this.blocks[index] ?? [];
    return block[lowerBound(block, id) - 1] ?? this.blocks[index - 1]?.at(-1);
  }

  /** How many members there are from `first` to `last`. It costs a step for each block between them. */
  countBetween(first: number, last: number): number {
    const blocks = this.blocks.slice(this.blockFor(first), this.blockFor(last) + 1);
    return blocks.reduce((total, block) => total + lowerBound(block, last + 1) - lowerBound(block, first), 0);
  }

  private blockFor(id: number): number {
    return firstIndex(this.blocks.length, (index) => (this.blocks[index]?.at(-1) ?? Infinity) >= id);
  }
}

/** Whether a row is being counted in or out. */
export type Sign = 1 | -1;

/** A sorted set for each key that has any members. */
export class IdSets<Key> {
  private readonly sets = new Map<Key, IdSet>();

  count(key: Key, id: number, sign: Sign): void {
    const ids = this.sets.get(key) ?? new IdSet();
    ids.count(id, sign);
    if (ids.size > 0) this.sets.set(key, ids);
    else this.sets.delete(key);
  }

  get(key: Key): IdSet | undefined {
    return this.sets.get(key);
  }

  sizeOf(key: Key): number {
    return this.sets.get(key)?.size ?? 0;
  }

  *newestOf(key: Key): Generator<number, undefined> {
    const ids = this.sets.get(key);
    for (let next = ids?.before(Infinity); next !== undefined; next = ids?.before(next)) yield next;
  }

  /** The members above `id`, in order. The set may change meanwhile. */
  *of(key: Key, id = -1): Generator<number, undefined> {
    for (let next = this.sets.get(key)?.after(id); next !== undefined; next = this.sets.get(key)?.after(next))
      yield next;
  }
}

/** Numbers that can repeat, of which only the largest matters. */
export class Tally {
  private readonly distinct = new IdSet();
  private readonly times = new Map<number, number>();

  get largest(): number {
    return this.distinct.before(Infinity) ?? 0;
  }

  count(value: number, sign: Sign): void {
    const times = (this.times.get(value) ?? 0) + sign;
    if (times > 0) this.times.set(value, times);
    else this.times.delete(value);
    this.distinct.count(value, times > 0 ? 1 : -1);
  }
}

/** Ids by the second at which they fall due. */
export class Timetable {
  private readonly seconds = new IdSet();
  private readonly ids = new IdSets<number>();

  count(timeMs: number, id: number, sign: Sign): void {
    const second = Math.ceil(timeMs / 1000);
    this.ids.count(second, id, sign);
    this.seconds.count(second, this.ids.sizeOf(second) > 0 ? 1 : -1);
  }

  *dueBy(timeMs: number): Generator<number> {
    for (
      let second = this.seconds.after(0);
      second !== undefined && second * 1000 <= timeMs;
      second = this.seconds.after(second)
    )
      yield* this.ids.of(second);
  }
}
