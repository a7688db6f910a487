import { Checksum } from './checksum.js';

export const largeRowLength = 2048;
const maxRecentRows = 512;

/** A table, for those who do not care what its rows mean. */
export interface AnyTable {
  readonly size: number;
  readonly bytes: number;
  readonly checksum: Checksum;
  texts(): string[];
  view(): Iterable<string>;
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

/** Where a table keeps the text of its rows. */
export interface Texts<Key, Row> {
  readonly size: number;
  has(key: Key): boolean;
  get(key: Key): string | undefined;
  set(key: Key, text: string, row: Row): void;
  delete(key: Key): void;
  /** The texts as they are now, whatever changes while they are read. */
  view(): Iterable<string>;
}

class TextMap<Key> extends Map<Key, string> {
  view(): string[] {
    return [...this.values()];
  }
}

/** A row that is at hand parsed, and its stored text, which is older than the row until the row is written. */
interface Recent<Key, Row> {
  readonly key: Key;
  row: Row;
  text: string;
  isWritten: boolean;
}

/**
 * Rows are kept as JSON text: the very text that the digest covers and a snapshot holds. So they are small, cannot be
 * changed in place, and a consistent view of a table is a copy of its pointers.
 *
 * One batch of entries can change a row hundreds of times. So recent rows stay parsed, and a change is printed and
 * hashed only when something depends on the text. When that happens cannot be seen from outside.
 */
export class Table<Key, Row> implements AnyTable {
  private readonly sum = new Checksum();
  private heapBytes = 0;
  private readonly recent = new Map<Key, Recent<Key, Row>>();
  private unwritten: Recent<Key, Row>[] = [];
  /** Large rows stay parsed until the collector wants the room. */
  private readonly parsed = new Map<Key, WeakRef<Row & object>>();

  constructor(
    private readonly options: TableOptions<Key, Row>,
    private readonly rows: Texts<Key, Row> = new TextMap(),
  ) {}

  get size(): number {
    return this.rows.size;
  }

  get checksum(): Checksum {
    this.writeChanges();
    return this.sum;
  }

  /** An estimate of what the table takes on the heap. */
  get bytes(): number {
    this.writeChanges();
    return this.heapBytes;
  }

  has(key: Key): boolean {
    return this.rows.has(key);
  }

  /** The length of the row's JSON text, or 0 if there is no such row. */
  lengthOf(key: Key): number {
    this.writeChanges();
    return this.rows.get(key)?.length ?? 0;
  }

  get(key: Key): Row | undefined {
    const recent = this.recent.get(key);
    if (recent) return recent.row;
    const text = this.rows.get(key);
    if (text === undefined) return undefined;
    if (text.length >= largeRowLength) return this.readLarge(key, text);
    if (this.recent.size >= maxRecentRows) {
      this.writeChanges();
      this.recent.clear();
    }
    const row = JSON.parse(text) as Row;
    this.recent.set(key, { key, row, text, isWritten: true });
    return row;
  }

  /** In the order in which they were first put. */
  *values(): Generator<Row> {
    for (const text of this.view()) yield JSON.parse(text) as Row;
  }

  texts(): string[] {
    return [...this.view()];
  }

  view(): Iterable<string> {
    this.writeChanges();
    return this.rows.view();
  }

  put(row: Row): void {
    const recent = this.recent.get(this.options.keyOf(row));
    if (!recent || !survivesJson(row)) return this.store(row, JSON.stringify(row));
    const before = recent.row;
    if (recent.isWritten) this.unwritten.push(recent);
    recent.row = row;
    recent.isWritten = false;
    this.options.onChange?.(before, row);
  }

  load(text: string): void {
    this.store(JSON.parse(text) as Row, text);
  }

  delete(key: Key): void {
    const before = this.retire(key);
    if (before === undefined) return;
    this.rows.delete(key);
    this.options.onChange?.(before, undefined);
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
    this.rows.set(key, text, row);
    this.count(text, 1);
    this.options.onChange?.(before, row);
  }

  /** Takes the row out of the sums, and returns it. */
  private retire(key: Key): Row | undefined {
    const text = this.rows.get(key);
    if (text === undefined) return undefined;
    const row = this.get(key);
    const recent = this.recent.get(key);
    if (recent) recent.isWritten = true;
    this.count(text, -1);
    this.recent.delete(key);
    this.parsed.delete(key);
    return row;
  }

  private writeChanges(): void {
    if (this.unwritten.length === 0) return;
    for (const recent of this.unwritten) {
      if (recent.isWritten) continue;
      this.count(recent.text, -1);
      recent.text = JSON.stringify(recent.row);
      recent.isWritten = true;
      this.rows.set(recent.key, recent.text, recent.row);
      this.count(recent.text, 1);
      if (recent.text.length >= largeRowLength) this.recent.delete(recent.key);
    }
    this.unwritten = [];
  }

  private count(text: string, sign: 1 | -1): void {
    this.sum.add(text, sign);
    this.heapBytes += sign * (bytesOf(text) + this.options.overheadBytes);
  }
}

/**
 * Whether printing and parsing would give the same value. Only such a row may stand in for its text: a field that is
 * `undefined`, for one, would keep its place among the others on one member and lose it on the next.
 */
function survivesJson(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean';
  if (value === null) return true;
  if (Array.isArray(value)) return value.every(survivesJson);
  for (const name in value) if (!survivesJson(value[name as keyof object])) return false;
  return value.constructor === Object;
}
