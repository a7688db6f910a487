import type { Sliced } from '../../protocol/sliced.js';

/** A piece ends at the first run of items that takes it past this many characters. */
const pieceLength = 256 * 1024;
/** Items are printed a run at a time. A run is twice as long as the last, for as long as they turn out short. */
const shortRunLength = 4096;
const maxRunItems = 32;

function isListOfRecords(value: unknown): value is unknown[] {
  return Array.isArray(value) && typeof value[0] === 'object';
}

/** `JSON.stringify(output)` in pieces. Only a list of records makes an answer long, so it is split between records. */
export function* printInPieces(output: unknown): Generator<string, string> {
  if (!Object.values(output ?? {}).some(isListOfRecords)) return JSON.stringify(output ?? null);
  let piece = '';
  let separator = '{';
  for (const [name, value] of Object.entries(output as object)) {
    if (value === undefined) continue;
    piece += `${separator}${JSON.stringify(name)}:`;
    separator = ',';
    if (!isListOfRecords(value)) {
      piece += JSON.stringify(value);
      continue;
    }
    for (let [index, count] = [0, 1]; index < value.length;) {
      const run = JSON.stringify(value.slice(index, index + count)).slice(1, -1);
      piece += `${index === 0 ? '[' : ','}${run}`;
      index += count;
      count = run.length < shortRunLength ? Math.min(2 * count, maxRunItems) : 1;
      if (piece.length < pieceLength) continue;
      yield piece;
      piece = '';
    }
    piece += ']';
  }
  return `${piece}}`;
}

/** The whole text, unless it is over `maxBytes`. */
export function* printWithin(output: unknown, maxBytes: number): Sliced<string | undefined> {
  const pieces = printInPieces(output);
  let [text, bytes] = ['', 0];
  for (;;) {
    const { value: piece, done } = pieces.next();
    if (done && text === '' && piece.length < pieceLength) return piece;
    text += piece;
    bytes += Buffer.byteLength(piece);
    if (bytes > maxBytes) return undefined;
    if (done) return text;
    yield;
  }
}
