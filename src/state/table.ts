import { hash } from 'node:crypto';

const largeRowLength = 4096;
const maxParsedRows = 64;

/** A sum of row hashes, so it takes rows in any order and can give them back. */
export class Checksum {
  private high = 0;
  private low = 0;

  add(text: string, sign: 1 | -1 = 1): void {
    const bytes = hash('sha256', text, 'binary');
    this.high = (this.high + sign * wordAt(bytes, 0)) | 0;
    this.low = (this.low + sign * wordAt(bytes, 4)) | 0;
  }

  toString(): string {
    return `${this.high},${this.low}`;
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
  readonly checksum: Checksum;
  texts(): string[];
  load(text: string): void;
}

/**
 * Rows are kept as JSON text: the very text that the digest covers and a snapshot holds. So they are small, cannot be
 * changed in place, and a consistent view of a table is a copy of its pointers.
 */
export class Table<Key, Row> implements AnyTable {
  readonly checksum = new Checksum();
  private readonly rows = new Map<Key, string>();
  /** The large rows read last, such as an array's lines, which are read again for every task. */
  private readonly parsed = new Map<Key, Row>();

  /** `onChange` keeps the indexes, which are derived and never stored. */
  constructor(
    private readonly keyOf: (row: Row) => Key,
    private readonly onChange?: (before: Row | undefined, after: Row | undefined) => void,
  ) {}

  get size(): number {
    return this.rows.size;
  }

  has(key: Key): boolean {
    return this.rows.has(key);
  }

  /** Of the row's text. */
  lengthOf(key: Key): number {
    return this.rows.get(key)?.length ?? 0;
  }

  get(key: Key): Row | undefined {
    const text = this.rows.get(key);
    if (text === undefined) return undefined;
    if (text.length < largeRowLength) return JSON.parse(text) as Row;
    const row = this.parsed.get(key) ?? (JSON.parse(text) as Row);
    const [leastRecent] = this.parsed.keys();
    if (!this.parsed.delete(key) && this.parsed.size === maxParsedRows) this.parsed.delete(leastRecent as Key);
    this.parsed.set(key, row);
    return row;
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
    if (this.rows.delete(key)) this.onChange?.(before, undefined);
  }

  private store(row: Row, text: string): void {
    const key = this.keyOf(row);
    const before = this.retire(key);
    this.rows.set(key, text);
    this.checksum.add(text);
    this.onChange?.(before, row);
  }

  private retire(key: Key): Row | undefined {
    const text = this.rows.get(key);
    if (text === undefined) return undefined;
    const row = this.get(key);
    this.checksum.add(text, -1);
    this.parsed.delete(key);
    return row;
  }
}
