import { createHash, hash } from 'node:crypto';
import { piecesOf, type Sliced } from '../protocol/sliced.js';

export const largeRowLength = 2048;

/** A sum of row hashes, so rows can be added in any order, and removed by subtraction. */
export class Checksum {
  private high = 0;
  private low = 0;

  add(text: string, sign: 1 | -1 = 1): void {
    this.addHash(hash('sha256', text, 'binary'), sign);
  }

  *addInSlices(text: string, length: number): Sliced<void> {
    const hasher = createHash('sha256');
    for (const piece of piecesOf(text, length)) {
      hasher.update(piece);
      yield;
    }
    this.addHash(hasher.digest('binary'), 1);
  }

  toString(): string {
    return `${this.high},${this.low}`;
  }

  private addHash(bytes: string, sign: 1 | -1): void {
    this.high = (this.high + sign * wordAt(bytes, 0)) | 0;
    this.low = (this.low + sign * wordAt(bytes, 4)) | 0;
  }
}

function wordAt(bytes: string, at: number): number {
  return (
    (bytes.charCodeAt(at) << 24) |
    (bytes.charCodeAt(at + 1) << 16) |
    (bytes.charCodeAt(at + 2) << 8) |
    bytes.charCodeAt(at + 3)
  );
}

/** A table, for those who do not care what its rows mean. */
export interface AnyTable {
  readonly size: number;
  readonly bytes: number;
  readonly checksum: Checksum;
  texts(): string[];
  load(text: string): void;
}

/** What a text takes on the heap. One character beyond Latin-1 doubles all of it. */
export function bytesOf(text: string): number {
  return /[^\0-\xff]/.test(text) ? 2 * text.length : text.length;
}

export interface TableOptions<Key, Row> {
  keyOf(row: Row): Key;
  /** What a row takes on the heap besides its text, its share of the indexes included. */
  readonly overheadBytes: number;
  /** Keeps the indexes, which are derived and never stored. */
  onChange?(before: Row | undefined, after: Row | undefined): void;
}

/**
 * Rows are kept as JSON text: the very text that the digest covers and a snapshot holds. So they are small, cannot be
 * changed in place, and a consistent view of a table is a copy of its pointers.
 */
export class Table<Key, Row> implements AnyTable {
  readonly checksum = new Checksum();
  /** An estimate of what the table takes on the heap. */
  bytes = 0;
  private readonly rows = new Map<Key, string>();
  /** Large rows stay parsed until the collector wants the room. */
  private readonly parsed = new Map<Key, WeakRef<Row & object>>();

  constructor(private readonly options: TableOptions<Key, Row>) {}

  get size(): number {
    return this.rows.size;
  }

  has(key: Key): boolean {
    return this.rows.has(key);
  }

  /** The length of the row's JSON text, or 0 if there is no such row. */
  lengthOf(key: Key): number {
    return this.rows.get(key)?.length ?? 0;
  }

  get(key: Key): Row | undefined {
    const text = this.rows.get(key);
    if (text === undefined) return undefined;
    return text.length < largeRowLength ? (JSON.parse(text) as Row) : this.readLarge(key, text);
  }

  /** In the order in which they were first put. */
  *values(): Generator<Row> {
    for (const text of this.rows.values()) yield JSON.parse(text) as Row;
  }

  texts(): string[] {
    return [...this.rows.values()];
  }

  put(row: Row): void {
    this.store(row, JSON.stringify(row));
  }

  load(text: string): void {
    this.store(JSON.parse(text) as Row, text);
  }

  delete(key: Key): void {
    const before = this.retire(key);
    if (this.rows.delete(key)) this.options.onChange?.(before, undefined);
  }

  protected readLarge(key: Key, text: string): Row {
    const known = this.parsed.get(key)?.deref();
    const row = known ?? (JSON.parse(text) as Row & object);
    if (!known) this.parsed.set(key, new WeakRef(row));
    return row;
  }

  protected store(row: Row, text: string): void {
    const key = this.options.keyOf(row);
    const before = this.retire(key);
    this.rows.set(key, text);
    this.count(text, 1);
    this.options.onChange?.(before, row);
  }

  private retire(key: Key): Row | undefined {
    const text = this.rows.get(key);
    if (text === undefined) return undefined;
    const row = this.get(key);
    this.count(text, -1);
    this.parsed.delete(key);
    return row;
  }

  private count(text: string, sign: 1 | -1): void {
    this.checksum.add(text, sign);
    this.bytes += sign * (bytesOf(text) + this.options.overheadBytes);
  }
}
