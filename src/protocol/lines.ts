// An array's lines can be a million strings. Parsing or printing them would hold up heartbeats, so a controller passes
// them along as the JSON text that the log and the job's row hold anyway.
import { countBefore } from './array-range.js';
import { allAtOnce, type Sliced } from './sliced.js';

const [quote, backslash, closingBracket] = [0x22, 0x5c, 0x5d];
/** About how much text lies between two marks, and so how much `at` reads. */
export const markEveryCharacters = 1024;
/** How much of one long line is scanned at a time. */
const scanCharacters = 64 * 1024;
/** Shorter text is parsed like any other. */
const minKeptCharacters = 4096;
/** No other list has this name, and within a string its quotes would be escaped. */
const fieldStart = '"lines":';

/** Where some of the lines begin: `offsets[i]` is the opening quote of the line `indexes[i]`. */
interface Bookmarks {
  readonly indexes: number[];
  readonly offsets: number[];
}

/** The first offset from `from` on that holds a closing quote, or else one that is at least `limit` and in no escape. */
function skipToQuote(text: string, from: number, limit = text.length): number {
  let at = from;
  for (let code; at < limit && (code = text.charCodeAt(at)) !== quote;) at += code === backslash ? 2 : 1;
  if (at >= text.length) throw new Error('a list of lines is cut short');
  return at;
}

/** The offset just past the string that opens at `start`. */
function endOfString(text: string, start: number): number {
  return skipToQuote(text, start + 1) + 1;
}

/** A list of at least one string, as `JSON.stringify` prints it. */
export class Lines {
  constructor(
    readonly json: string,
    readonly length: number,
    private marks?: Bookmarks,
  ) {}

  /** The list that opens at `start`. It shares the memory of `text`. */
  static *scan(text: string, start: number): Sliced<Lines> {
    const marks: Bookmarks = { indexes: [], offsets: [] };
    let [length, end, nextMark] = [0, start, start];
    for (; text.charCodeAt(end) !== closingBracket; length++) {
      if (end >= nextMark) {
        marks.indexes.push(length);
        marks.offsets.push(end + 1 - start);
        nextMark = end + markEveryCharacters;
        yield;
      }
      end += 2;
      while (text.charCodeAt((end = skipToQuote(text, end, end + scanCharacters))) !== quote) yield;
      end++;
    }
    return new Lines(text.slice(start, end + 1), length, marks);
  }

  at(index: number): string | undefined {
    if (index < 0 || index >= this.length) return undefined;
    const { indexes, offsets } = (this.marks ??= allAtOnce(Lines.scan(this.json, 0)).marks) as Bookmarks;
    const mark = countBefore(indexes, (first) => first > index) - 1;
    let start = offsets[mark] ?? 0;
    for (let passed = indexes[mark] ?? 0; passed < index; passed++) start = endOfString(this.json, start) + 1;
    return JSON.parse(this.json.slice(start, endOfString(this.json, start))) as string;
  }

  /** The same lines in a text that `printAroundLines` made of them, so that the text they came in can be freed. */
  within(text: string): Lines {
    const start = text.indexOf(`${fieldStart}[`) + fieldStart.length;
    return new Lines(text.slice(start, start + this.json.length), this.length, this.marks);
  }

  /** Right, but slow. */
  toJSON(): string[] {
    return JSON.parse(this.json) as string[];
  }
}

/** Makes `Lines` of a few lines at a time, with its marks, so that nothing has to scan the whole. */
export class LinesBuilder {
  /** Grown by `+=`, which copies nothing until the text is read as part of its entry. */
  private json = '';
  private readonly marks: Bookmarks = { indexes: [], offsets: [] };
  private length = 0;

  /** Joined, `printed` is `count` lines as `JSON.stringify` prints them, without the brackets. */
  add(printed: readonly string[], count: number): void {
    this.json += this.length === 0 ? '[' : ',';
    this.marks.indexes.push(this.length);
    this.marks.offsets.push(this.json.length);
    for (const piece of printed) this.json += piece;
    this.length += count;
  }

  finish(): Lines {
    return new Lines(`${this.json}]`, this.length, this.marks);
  }
}

export interface HasLines {
  readonly array?: { readonly lines?: readonly string[] | Lines };
}

/** `JSON.stringify(wrap(spec))`, at the cost of a copy for the lines. */
export function printAroundLines<Spec extends HasLines>(spec: Spec, wrap: (spec: Spec) => unknown): string {
  const lines = spec.array?.lines;
  if (!(lines instanceof Lines)) return JSON.stringify(wrap(spec));
  const text = JSON.stringify(wrap({ ...spec, array: { ...spec.array, lines: [] } }));
  const start = text.indexOf(`${fieldStart}[]`) + fieldStart.length;
  return text.slice(0, start) + lines.json + text.slice(start + '[]'.length);
}

/** `JSON.parse` of an entry or a row, in which a long `spec.array.lines` stays text. */
export function* parseAroundLines(text: string): Sliced<unknown> {
  const field = text.length < minKeptCharacters ? -1 : text.indexOf(`${fieldStart}["`);
  if (field < 0) return JSON.parse(text);
  const start = field + fieldStart.length;
  const lines = yield* Lines.scan(text, start);
  const parsed = JSON.parse(`${text.slice(0, start)}[]${text.slice(start + lines.json.length)}`) as {
    spec: { array: { lines: Lines } };
  };
  parsed.spec.array.lines = lines;
  return parsed;
}
