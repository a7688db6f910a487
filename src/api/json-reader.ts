import { StringDecoder } from 'node:string_decoder';
import type { Sliced } from '../protocol/sliced.js';

/** Even the worst JSON of this length is parsed and checked within a few turns' time. Longer text is read in slices. */
export const maxUnslicedLength = 64 * 1024;

const sliceCharacters = 4096;
const sliceBytes = 64 * 1024;
/** Far deeper than any valid request. Lists and objects nested deeper are checked, but come back empty. */
const maxDepth = 16;
/** Far more fields than any valid request has, and more than a refusal has room to name. */
const maxOuterFields = 256;

const [quote, backslash, comma, space] = [0x22, 0x5c, 0x2c, 0x20];
const [openBracket, closeBracket, openBrace, closeBrace] = [0x5b, 0x5d, 0x7b, 0x7d];
const whitespace = /[ \t\n\r]*/y;
const literal = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const stringPiece = /(?:[^"\\]{1,64}|\\u[^]{4}|\\[^u]){1,512}/y;
const endsInHalfPair = /[\ud800-\udbff]$/;

/** For fields that are read in a way of their own. */
export type FieldReaders = Readonly<Record<string, () => Sliced<unknown>>>;

export interface ItemReaders {
  readonly runCharacters: number;
  /** Leaves runs out of `printedBytes`, which spares printing them. */
  readonly isUnmeasured?: boolean;
  /** Takes neighbouring items that are short enough to parse together, and their JSON as a list. */
  readonly run: (items: unknown[], json: string) => void;
  /** Reads one item that fits in no run. */
  readonly long: () => Sliced<void>;
}

/** UTF-8 as one flat text. Only the last step, a plain copy, grows with the size. */
export function* decodeInSlices(blocks: readonly Buffer[]): Sliced<string> {
  const decoder = new StringDecoder();
  const pieces = [];
  for (const block of blocks) {
    for (let start = 0; start < block.length; start += sliceBytes, yield)
      pieces.push(decoder.write(block.subarray(start, start + sliceBytes)));
  }
  pieces.push(decoder.end());
  const text = pieces.splice(0).join('');
  yield;
  return text;
}

/** Reads JSON a little at a time, and keeps only as much as it is told to. Bad text throws a `SyntaxError`. */
export class JsonReader {
  /** The size of what has been read, as `JSON.stringify` would print it. */
  printedBytes = 0;
  private sliceEnd = 0;

  constructor(
    private readonly text: string,
    public offset = 0,
  ) {}

  /** The next character that is not whitespace. */
  peek(): string | undefined {
    if (this.text.charCodeAt(this.offset) <= space) this.match(whitespace);
    return this.text[this.offset];
  }

  expectEnd(): void {
    if (this.peek() !== undefined) throw this.unexpected();
  }

  /**
   * What `JSON.parse` gives, if it prints in `roomBytes` besides the fields in `own`. Past that, members are dropped,
   * except for the outermost object's: those keep their names and types, so that a schema still finds fault with them.
   */
  value(roomBytes: number, own: FieldReaders = {}): Sliced<unknown> {
    return this.build(this.printedBytes + roomBytes, 0, own);
  }

  *list({ runCharacters, isUnmeasured, run, long }: ItemReaders): Sliced<void> {
    this.expect('[');
    if (this.take(']')) return;
    do {
      const end = this.endOfRun(runCharacters);
      if (end === this.offset) yield* long();
      else {
        const json = `[${this.text.slice(this.offset, end)}]`;
        const items = this.parse(json) as unknown[];
        if (!isUnmeasured) this.printedBytes += Buffer.byteLength(JSON.stringify(items)) - '[]'.length;
        this.offset = end;
        run(items, json);
      }
      yield;
    } while (this.take(','));
    this.expect(']');
  }

  /** Hands over a string in pieces that split no surrogate pair, each also as it is printed between the quotes. */
  *string(onPiece: (piece: string, printed: string) => void): Sliced<void> {
    this.expect('"');
    let carried = '';
    for (let isLast = this.text[this.offset] === '"'; !isLast;) {
      let piece = carried + (this.parse(`"${this.match(stringPiece)}"`) as string);
      isLast = this.text[this.offset] === '"';
      carried = !isLast && endsInHalfPair.test(piece.slice(-1)) ? piece.slice(-1) : '';
      if (carried) piece = piece.slice(0, -1);
      const printed = JSON.stringify(piece).slice(1, -1);
      this.printedBytes += Buffer.byteLength(printed);
      onPiece(piece, printed);
      if (this.isSliceOver()) yield;
    }
    this.expect('"');
  }

  private *build(limitBytes: number, depth: number, own?: FieldReaders): Sliced<unknown> {
    const first = this.peek();
    if (first !== '[' && first !== '{') return yield* this.scalar();
    if (depth === maxDepth) {
      yield* this.skipNested();
      return first === '[' ? [] : {};
    }
    return yield* first === '[' ? this.buildList(limitBytes, depth) : this.buildObject(limitBytes, depth, own);
  }

  private *buildList(limitBytes: number, depth: number): Sliced<unknown[]> {
    const list: unknown[] = [];
    const keep = (items: unknown[]): void => {
      if (this.printedBytes <= limitBytes) list.push(...items);
    };
    const readItem = (): Sliced<unknown> => this.build(limitBytes, depth + 1);
    yield* this.list({
      runCharacters: sliceCharacters,
      run: keep,
      *long() {
        keep([yield* readItem()]);
      },
    });
    return list;
  }

  private *buildObject(limitBytes: number, depth: number, own?: FieldReaders): Sliced<object> {
    const object: Record<string, unknown> = {};
    let fields = 0;
    this.expect('{');
    if (this.take('}')) return object;
    do {
      const name = yield* this.name();
      const readOwn = own && Object.hasOwn(own, name) ? own[name] : undefined;
      const before = this.printedBytes;
      const value = yield* readOwn?.() ?? this.build(limitBytes, depth + 1);
      if (readOwn) limitBytes += this.printedBytes - before;
      const isKept = own
        ? readOwn || Object.hasOwn(object, name) || fields++ < maxOuterFields
        : this.printedBytes <= limitBytes;
      if (isKept) define(object, name, value);
      if (this.isSliceOver()) yield;
    } while (this.take(','));
    this.expect('}');
    return object;
  }

  /** Without recursion, since the text may be nothing but brackets. */
  private *skipNested(): Sliced<void> {
    let isObjectAt = new Uint8Array(maxDepth);
    let depth = 0;
    do {
      if (this.isSliceOver()) yield;
      if (isObjectAt[depth - 1]) yield* this.name();
      const isObject = this.take('{');
      if (!isObject && !this.take('[')) yield* this.scalar();
      else if (!this.take(isObject ? '}' : ']')) {
        if (depth === isObjectAt.length) isObjectAt = Buffer.concat([isObjectAt], 2 * depth);
        isObjectAt[depth++] = Number(isObject);
        continue;
      }
      while (depth > 0 && !this.take(',')) {
        this.expect(isObjectAt[--depth] ? '}' : ']');
        if (this.isSliceOver()) yield;
      }
    } while (depth > 0);
  }

  private *name(): Sliced<string> {
    if (this.peek() !== '"') throw this.unexpected();
    const name = (yield* this.scalar()) as string;
    this.expect(':');
    return name;
  }

  private *scalar(): Sliced<unknown> {
    if (this.peek() === '"') {
      let whole = '';
      yield* this.string((piece) => (whole += piece));
      return whole;
    }
    const text = this.match(literal);
    if (this.isSliceOver()) yield;
    const value = this.parse(text);
    this.printedBytes += JSON.stringify(value).length;
    return value;
  }

  /** Where the last item ends that is whole within the next `characters`, going by quotes and brackets alone. */
  private endOfRun(characters: number): number {
    this.peek();
    const { text, offset } = this;
    const limit = Math.min(offset + characters, text.length);
    let [end, depth, isInString] = [offset, 0, false];
    for (let at = offset; at < limit && depth < maxDepth; at++) {
      const code = text.charCodeAt(at);
      if (code === quote) isInString = !isInString;
      else if (isInString) at += code === backslash ? 1 : 0;
      else if (code === openBracket || code === openBrace) depth++;
      else if ((code === closeBracket || code === closeBrace) && depth-- === 0) return at;
      else if (code === comma && depth === 0) end = at;
    }
    return end;
  }

  private isSliceOver(): boolean {
    if (this.offset < this.sliceEnd) return false;
    this.sliceEnd = this.offset + sliceCharacters;
    return true;
  }

  private take(character: string): boolean {
    if (this.peek() !== character) return false;
    this.offset++;
    this.printedBytes++;
    return true;
  }

  private expect(character: string): void {
    if (!this.take(character)) throw this.unexpected();
  }

  private match(pattern: RegExp): string {
    const start = (pattern.lastIndex = this.offset);
    if (!pattern.test(this.text)) throw this.unexpected();
    return this.text.slice(start, (this.offset = pattern.lastIndex));
  }

  private parse(json: string): unknown {
    try {
      return JSON.parse(json);
    } catch {
      throw this.unexpected();
    }
  }

  private unexpected(): SyntaxError {
    const isCutShort = this.offset >= this.text.length;
    return new SyntaxError(isCutShort ? 'it ends too soon' : `unexpected text near position ${this.offset}`);
  }
}

/** Assigning to `__proto__` would make no field of that name. */
function define(object: Record<string, unknown>, name: string, value: unknown): void {
  if (name !== '__proto__') object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
}
