// Requests that are too long to parse at once. What is read here gets the answer that `JSON.parse` would have led to.
import {
  clientLimits,
  isCall,
  isClientMessage,
  type ClientMessage,
  type WireCall,
} from '../../protocol/client-messages.js';
import { parseOrProblem, Problem, tooMany } from '../../protocol/fields.js';
import { holdsNul, linesSchema } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import { LinesBuilder, markEveryCharacters, type Lines } from '../../protocol/lines.js';
import type { Sliced } from '../../protocol/sliced.js';
import { JsonReader, maxUnslicedLength } from '../json-reader.js';

/** The bytes that the `array` field adds to a request, apart from its value. */
const arrayFieldBytes = '"array":,'.length;

export interface LargeInput {
  readonly input: unknown;
  /** Whether it has array lines, and its other fields keep to `requestBytes`. */
  readonly mayBeLong: boolean;
}

export interface FramedCall extends WireCall {
  readonly isLarge?: boolean;
  readonly isTooLarge?: boolean;
}

/** Parses some of a frame's calls. They stay text until their turn, since parsed they can be 30 times the size. */
export type CallsReader = () => Sliced<readonly FramedCall[]> | readonly FramedCall[];

export type ClientFrame =
  Exclude<ClientMessage, { type: 'calls' }> | { readonly type: 'calls'; readonly readers: readonly CallsReader[] };

/** The lines, or else what `linesSchema` would find wrong with them. */
function* readLines(reader: JsonReader): Sliced<Lines | Problem | never[]> {
  const builder = new LinesBuilder();
  let count = 0;
  let notText: Problem | undefined;
  let hasNul = false;

  function run(items: unknown[]): void {
    const index = notText ? -1 : items.findIndex((item) => typeof item !== 'string');
    if (index >= 0)
      notText = new Problem((parseOrProblem(linesSchema, [items[index]]) as Problem).message, [count + index]);
    count += items.length;
    if (notText || count > limits.tasks) return;
    hasNul ||= (items as string[]).some((line) => line.includes('\0'));
    builder.add([JSON.stringify(items).slice(1, -1)], items.length);
  }

  function* long(): Sliced<void> {
    if (reader.peek() !== '"') return run([yield* reader.value(0)]);
    const pieces: string[] = [];
    yield* reader.string((piece, printed) => {
      hasNul ||= piece.includes('\0');
      pieces.push(printed);
    });
    builder.add(['"', ...pieces, '"'], 1);
    count++;
  }

  yield* reader.list({ runCharacters: markEveryCharacters, run, long });
  if (count > limits.tasks) return tooMany(limits.tasks);
  return notText ?? (hasNul ? holdsNul : count > 0 ? builder.finish() : []);
}

/** `sentBytes` is the size of the body or frame. Apart from an array's lines, at most about `requestBytes` is kept. */
export function* readLargeInput(reader: JsonReader, sentBytes: number): Sliced<LargeInput> {
  const roomBytes = sentBytes > limits.requestBytes ? limits.requestBytes + arrayFieldBytes : Infinity;
  const start = reader.printedBytes;
  let arrayBytes = 0;
  let hasLines = false;

  function lines(): Sliced<unknown> {
    hasLines = reader.peek() === '[';
    return hasLines ? readLines(reader) : reader.value(0);
  }

  function* array(): Sliced<unknown> {
    const before = reader.printedBytes;
    hasLines = false;
    const value = yield* reader.value(0, { lines });
    arrayBytes += reader.printedBytes - before;
    return value;
  }

  const input = yield* reader.value(roomBytes, { array });
  return { input, mayBeLong: hasLines && reader.printedBytes - start - arrayBytes <= roomBytes };
}

function* readLargeCall(text: string, call: WireCall, inputOffset: number, sentBytes: number): Sliced<FramedCall[]> {
  const reader = new JsonReader(text, inputOffset);
  const { input, mayBeLong } = yield* readLargeInput(reader, sentBytes);
  const maxBytes = mayBeLong ? limits.linesRequestBytes : limits.requestBytes;
  const isTooLarge = sentBytes > limits.requestBytes && reader.printedBytes > maxBytes;
  return [{ ...call, input, isLarge: true, isTooLarge }];
}

/** Undefined for a malformed frame. The whole of it is checked first, since then none of its calls may start. */
export function* readLargeFrame(text: string, sentBytes: number): Sliced<ClientFrame | undefined> {
  const reader = new JsonReader(text);
  let readers: CallsReader[] = [];
  let count = 0;

  function note(calls: unknown[], read: CallsReader): void {
    count += calls.every(isCall) ? calls.length : Infinity;
    if (count <= clientLimits.callsPerFrame) readers.push(read);
  }

  function* input(): Sliced<number> {
    const { offset } = reader;
    yield* reader.value(0);
    return offset;
  }

  function* long(): Sliced<void> {
    const fields = Object(yield* reader.value(0, { input })) as WireCall & { input?: number };
    const { id, operation, key, stale, input: offset } = fields;
    const call = { id, operation, key, stale };
    note([call], () => (offset === undefined ? [call] : readLargeCall(text, call, offset, sentBytes)));
  }

  function* calls(): Sliced<unknown> {
    if (reader.peek() !== '[') return yield* reader.value(0);
    [readers, count] = [[], 0];
    const run = (items: unknown[], json: string): void => note(items, () => JSON.parse(json) as WireCall[]);
    yield* reader.list({ runCharacters: maxUnslicedLength / 2, isUnmeasured: true, run, long });
    return count <= clientLimits.callsPerFrame ? [] : undefined;
  }

  try {
    const message = yield* reader.value(0, { calls, versions: () => reader.value(0) });
    reader.expectEnd();
    if (!isClientMessage(message)) return undefined;
    return message.type === 'calls' ? { type: 'calls', readers } : message;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
