import assert from 'node:assert/strict';
import fc from 'fast-check';
import { printInPieces } from '../../src/api/edge/answer-text.js';
import { readInput } from '../../src/api/edge/http-input.js';
import { readLargeFrame } from '../../src/api/edge/large-requests.js';
import { JsonReader, maxUnslicedLength } from '../../src/api/json-reader.js';
import { decodeClientMessage } from '../../src/protocol/client-messages.js';
import { checkAhead, describeProblem, isRecord } from '../../src/protocol/fields.js';
import { jobSpecSchema } from '../../src/protocol/jobs.js';
import { describeExcess, limits } from '../../src/protocol/limits.js';
import { Lines } from '../../src/protocol/lines.js';
import { operations } from '../../src/protocol/operations.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { suite } from '../support/suite.js';
import { damageText, few, properties, record, text, textDamage } from './inputs.js';

const unit = fc.constantFrom(...'a,]"\\\né😀', '\ud83d', '\ude00');
/** Some are longer than a run of items, and some than a piece of a string. */
const line = fc
  .tuple(fc.string({ unit, maxLength: 5 }), fc.constantFrom(1, 1, 1, 300, 9000))
  .map(([part, times]) => part.repeat(times));
const junk = fc
  .tuple(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(0, 0, 3, 40))
  .map(([value, depth]) =>
    Array.from({ length: depth }).reduce((inner, _, at) => (at % 3 ? [inner] : { at, inner }), value),
  );
const mostly = <T>(usual: fc.Arbitrary<T>) => fc.oneof({ arbitrary: usual, weight: 15 }, junk, text);
const spec = record({
  array: mostly(record({ maxRunning: fc.constantFrom(undefined, 2), lines: mostly(fc.array(mostly(line))) })),
  env: mostly(record({ A: line })),
  command: mostly(few(line).map((words) => ['true', ...words])),
});

const escaped = (json: string) =>
  json.replace(/[^\0-~]/g, (half) => `\\u${half.charCodeAt(0).toString(16).padStart(4, '0')}`);
const written = (value: fc.Arbitrary<unknown>) =>
  fc
    .tuple(value, fc.nat(1), fc.boolean(), fc.option(textDamage, { freq: 2 }))
    .map(([each, indent, isEscaped, damage]) => {
      const json = JSON.stringify(each, null, indent);
      return damageText(isEscaped ? escaped(json) : json, damage ?? []);
    });

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** The refusal, or else the spec as the log would hold it. */
function outcomeOf(input: unknown) {
  const { data, error } = jobSpecSchema.safeParse(input);
  return error ? describeProblem(error) : JSON.stringify(data);
}

function slicedOutcomeOf(given: unknown) {
  const input = allAtOnce(checkAhead(jobSpecSchema, given));
  const lines: unknown = jobSpecSchema.safeParse(input).data?.array?.lines;
  if (lines instanceof Lines) {
    const plain = lines.toJSON();
    assert.deepEqual([lines.json, lines.length], [JSON.stringify(plain), plain.length]);
    for (const [index, each] of plain.slice(0, 50).entries()) assert.equal(lines.at(index), each);
  }
  return outcomeOf(input);
}

function readBody(body: Buffer) {
  const blocks = Array.from({ length: Math.ceil(body.length / 1001) }, (_, at) =>
    body.subarray(at * 1001, (at + 1) * 1001),
  );
  const request = { method: 'POST', params: {}, query: {} };
  return allAtOnce(readInput(operations.submit, request, { blocks, bytes: body.length }));
}

function assertBodyAgrees(json: string) {
  const body = Buffer.from(json + ' '.repeat(maxUnslicedLength));
  const whole = parsed(body.toString());
  const isTooLarge = describeExcess(whole, body.length) !== undefined;
  const expected = isTooLarge ? 'too_large' : isRecord(whole) ? outcomeOf(whole) : 'invalid';
  const read = readBody(body);
  assert.equal(read.ok ? slicedOutcomeOf(read.value.input) : read.error.code, expected);
}

const call = record({ input: spec, id: mostly(fc.nat()), operation: fc.constant('submit'), key: line });
const message = fc.oneof(
  { arbitrary: record({ calls: few(call), type: fc.constant('calls') }), weight: 5 },
  record({ type: fc.constantFrom('hello', 'ping'), versions: mostly(record({ min: fc.nat(), max: fc.nat() })) }),
);

properties('reading in slices', {
  'a body gets the outcome that JSON.parse and the schema give': fc.property(written(spec), assertBodyAgrees),

  'the reader takes the texts that JSON.parse takes, and knows their printed size': fc.property(
    written(junk),
    (json) => {
      const reader = new JsonReader(json);
      const read = () => [allAtOnce(reader.value(Infinity)), reader.expectEnd()];
      if (parsed(json) === undefined) return assert.throws(read, SyntaxError);
      read();
      assert.equal(reader.printedBytes, Buffer.byteLength(JSON.stringify(parsed(json))));
    },
  ),

  'a frame gives the calls that it would if decoded whole': fc.property(written(message), (json) => {
    const whole = decodeClientMessage(json);
    const frame = allAtOnce(readLargeFrame(json, Buffer.byteLength(json)));
    assert.equal(frame?.type, whole?.type);
    if (frame?.type !== 'calls' || whole?.type !== 'calls') return;
    const calls = frame.readers.map((read) => read()).flatMap((some) => ('next' in some ? allAtOnce(some) : some));
    assert.deepEqual(
      calls.map(({ id, key, input }) => [id, key, slicedOutcomeOf(input)]),
      whole.calls.map(({ id, key, input }) => [id, key, outcomeOf(input)]),
    );
  }),

  'an answer printed in pieces is its JSON': fc.property(
    record({ jobs: fc.array(record({ line, name: line })), absent: fc.constant(undefined), next: junk }),
    (output) => {
      const pieces = printInPieces(output);
      let [printed, step] = ['', pieces.next()];
      for (; !step.done; step = pieces.next()) printed += step.value;
      assert.equal(printed + step.value, JSON.stringify(output));
    },
  ),
});

suite('reading in slices, at the limits', (test) => {
  test('the fields beside the lines may fill a request to the byte', () => {
    const env = { A: 'é' };
    const script = 'x'.repeat(limits.requestBytes - Buffer.byteLength(JSON.stringify({ script: '', env })));
    for (const extra of ['', 'x']) {
      assertBodyAgrees(JSON.stringify({ array: { lines: ['a'] }, script: script + extra, env }));
      assertBodyAgrees(JSON.stringify({ script: script + extra, env, array: { lines: ['a'] } }, null, 2));
    }
  });

  test('a million lines come as text, and one more is refused', () => {
    const withLines = (count: number) => JSON.stringify({ script: 'x', array: { lines: new Array(count).fill('') } });
    const read = readBody(Buffer.from(withLines(limits.tasks)));
    assert.ok(read.ok && jobSpecSchema.parse(read.value.input).array?.lines instanceof Lines);
    assertBodyAgrees(withLines(limits.tasks + 1));
  });
});
