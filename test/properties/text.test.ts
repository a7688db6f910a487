import assert from 'node:assert/strict';
import { InvalidArgumentError } from 'commander';
import fc from 'fast-check';
import { parseDuration } from '../../src/cli/input/duration.js';
import { formatDuration } from '../../src/protocol/time.js';
import { arrayRange } from '../../src/cli/input/job-values.js';
import { formatSize } from '../../src/cli/input/size.js';
import { addresses, duration, endpoint, peers, size } from '../../src/cli/input/values.js';
import { TaskIndexes } from '../../src/protocol/array-range.js';
import { decodeClientMessage, decodeControllerMessage, encodeBatch } from '../../src/protocol/client-messages.js';
import { decodeEntries, encodeEntries } from '../../src/protocol/log-entry.js';
import { fromWorkerSchema, toWorkerSchema } from '../../src/protocol/worker-messages.js';
import { decodeMessage, encodeMessage, type Message } from '../../src/raft/messages.js';
import {
  count,
  damageText,
  entryBodies,
  few,
  numbered,
  outcome,
  properties,
  record,
  snapshotHeader,
  text,
  textDamage,
} from './inputs.js';

const message = (type: string, shape: Record<string, fc.Arbitrary<unknown>> = {}) =>
  record<Record<string, unknown>>({ type: fc.constant(type), ...shape });
const [term, lsn, flag] = [count, count, fc.boolean()];
const position = record({ lsn: fc.nat(), term });
const identifier = fc.stringMatching(/^\w[\w.@-]{0,20}$/);
const versions = record({ min: count, max: count });
const member = record({ name: text, incarnation: text, address: text, voter: flag });

const withEntries = (header: fc.Arbitrary<object>) =>
  fc
    .tuple(header, position, entryBodies)
    .map(([fields, previous, bodies]) => ({ ...fields, previous, entries: numbered(bodies, previous.lsn + 1) }));

const peerMessage = fc.oneof(
  message('hello', {
    name: identifier,
    versions,
    incarnation: text,
    address: text,
    to: fc.option(text),
    cluster: fc.option(record({ id: text, founders: few(member) })),
    cofounders: few(text),
  }),
  message('voteRequest', {
    term,
    ballot: fc.constantFrom('preVote', 'vote', 'invited'),
    last: position,
    committedLsn: lsn,
  }),
  message('voteGranted', { term, preVote: flag }),
  withEntries(message('offer', { term, last: position })),
  withEntries(message('append', { term, committedLsn: lsn })),
  message('notMember'),
  ...['staleTerm', 'takeOver', 'snapshotEnd', 'chunkStored'].map((type) => message(type, { term })),
  ...['appended', 'snapshotInstalled'].map((type) => message(type, { term, lsn })),
  message('heartbeat', { term, committedLsn: lsn, round: count }),
  message('alive', { term, round: count, wantsSnapshot: flag }),
  message('mismatch', { term, previousLsn: lsn, hint: position }),
  message('snapshotBegin', { term, header: snapshotHeader }),
  message('snapshotChunk', { term, chunk: text }),
  message('snapshotRejected', { term, reason: text }),
  message('digest', { lsn, digest: text }),
) as fc.Arbitrary<Message>;

const calls = few(record({ id: count, operation: text, input: text, key: text, stale: flag }));
const error = record({ code: text, message: text });
const replies = few(fc.oneof(record({ id: count, output: text }), record({ id: count, error })));
const clientMessage = fc.oneof(message('hello', { versions }), message('ping'), message('calls', { calls }));
const controllerMessage = fc.oneof(
  message('welcome', { version: count, kinds: record({ status: text }), isLeading: flag }),
  message('refused', { error }),
  message('pong', { isLeading: flag, leader: text }),
  message('replies', { replies }),
);

const key = { id: fc.nat().map(String), attempt: fc.integer({ min: 1 }) };
const usage = record({ cpuMs: count, maxRssBytes: count });
const fact = fc.oneof(
  message('jobStart', key),
  message('jobUsage', { ...key, usage }),
  message('jobFinish', { ...key, exitCode: fc.option(count), signal: fc.option(text), usage }),
  message('jobFail', { ...key, reason: fc.constantFrom('launch-failed', 'worker-lost'), message: text }),
);
const fromWorker = fc.oneof(
  message('hello', {
    versions,
    name: identifier,
    incarnation: key.id,
    startedAt: count,
    clusterId: fc.option(text),
    capacity: record({ cpus: fc.integer({ min: 1, max: 64 }) }),
    attempts: few(record(key)),
  }),
  message('heartbeat'),
  message('report', { facts: few(fact, 1) }),
  message('output', { request: count, chunk: record({ data: fc.base64String(), size: count }) }),
  message('noOutput', { request: count, reason: text }),
);
const toWorker = fc.oneof(
  message('redirect', { leader: fc.option(text) }),
  message('refused', { reason: text }),
  message('welcome', { clusterId: text, term, heartbeatMs: count }),
  message('controllers', { addresses: few(text) }),
  message('launch', {
    launch: record({ ...key, name: text, owner: text, command: few(text), env: record({ A: text }) }),
  }),
  message('kill', key),
  message('applied'),
  message('readOutput', { request: count, ...key, id: fc.integer({ min: 1 }).map(String), offset: count }),
);

/** What is sent arrives, and whatever is accepted of a mutation can itself be sent. */
function survives<T>(values: fc.Arbitrary<T>, encode: (value: T) => string, decode: (text: string) => T | undefined) {
  return fc.property(values, textDamage, (value, damage) => {
    assert.deepEqual(decode(encode(value)), value);
    const found = outcome(() => decode(damageText(encode(value), damage)));
    if (found !== undefined) assert.equal(encode(decode(encode(found))!), encode(found));
  });
}

const asJson = (values: fc.Arbitrary<unknown>, decode: (text: string) => unknown) =>
  survives(values, JSON.stringify, decode);
const soup = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
const host = fc.constantFrom('c1', 'a-b.example', '127.0.0.1', '::1', 'FE80::1');
const location = record({ host, port: fc.integer({ min: 1, max: 65_535 }) });
const spell = ({ host, port }: { host: string; port: number }) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

function indexesOf(range: string) {
  const indexes = TaskIndexes.parse(range) as TaskIndexes;
  const all = [];
  for (let index = indexes.after(-1); index !== undefined; index = indexes.after(index)) all.push(index);
  assert.equal(indexes.size, all.length);
  return all;
}

properties('messages and flags', {
  'peer messages': survives(peerMessage, encodeMessage, decodeMessage),
  'log entries': survives<ReturnType<typeof decodeEntries>>(
    entryBodies.map((bodies) => numbered(bodies, 7)),
    encodeEntries,
    (lines) => decodeEntries(lines, 7),
  ),
  'messages from a client': asJson(clientMessage, decodeClientMessage),
  'messages to a client': asJson(controllerMessage, decodeControllerMessage),
  'messages from a worker': asJson(fromWorker, (json) => fromWorkerSchema.safeParse(JSON.parse(json)).data),
  'messages to a worker': asJson(toWorker, (json) => toWorkerSchema.safeParse(JSON.parse(json)).data),

  'a batch reads back, and a mutated one throws nothing and holds only calls': fc.property(
    calls,
    textDamage,
    (given, damage) => {
      const frame = encodeBatch(
        'calls',
        given.map((call) => JSON.stringify(call)),
      );
      assert.deepEqual(decodeClientMessage(frame), { type: 'calls', calls: given });
      const found = decodeClientMessage(damageText(frame, damage));
      for (const { id, operation } of found?.type === 'calls' ? found.calls : []) {
        assert.ok(Number.isSafeInteger(id) && typeof operation === 'string');
      }
    },
  ),

  'a duration is the sum of its parts, and is shown to within a twentieth': fc.property(
    fc.tuple(fc.nat(999), fc.nat(99), fc.nat(99), fc.nat(99), fc.nat(9999)),
    fc.integer({ min: 2000 }),
    ([d, h, m, s, ms], durationMs) => {
      assert.equal(duration(`${d}d${h}h${m}m${s}s${ms}ms`), (((d * 24 + h) * 60 + m) * 60 + s) * 1000 + ms);
      const shownMs = parseDuration(formatDuration(durationMs))!;
      assert.ok(shownMs <= durationMs && shownMs >= durationMs * 0.95);
    },
  ),

  'any text is a whole number of milliseconds, or is refused': fc.property(
    soup(...'019.-e dhms:\n', ':00', 'ms', '1s', '9'.repeat(200)),
    (given) => {
      const found = outcome(() => duration(given), InvalidArgumentError);
      if (found === undefined) return;
      assert.ok(Number.isSafeInteger(found) && found >= 0);
      assert.match(given.trim(), /^(0|((\d+|\d*\.\d+) ?(ms|[dhms]) ?)+|\d+:\d\d:\d\d|\d+-\d\d?(:\d\d){1,2})$/);
    },
  ),

  'a duration on a clock is the same as with units, and two fields are refused': fc.property(
    fc.tuple(fc.nat(999), fc.nat(23), fc.nat(59), fc.nat(59)),
    ([d, h, m, s]) => {
      const [hh, mm, ss] = [h, m, s].map((field) => String(field).padStart(2, '0'));
      const totalMs = (((d * 24 + h) * 60 + m) * 60 + s) * 1000;
      for (const given of [`${d}-${hh}:${mm}:${ss}`, `${d * 24 + h}:${mm}:${ss}`, `${d} days ${h}H ${m}min ${s}s`]) {
        assert.equal(duration(given), totalMs, given);
      }
      assert.throws(() => duration(`${hh}:${mm}`), new RegExp(`${h}h${m}m or ${h}m${m}s`));
    },
  ),

  'a size is the same however its unit is spelt, and is shown to within a twentieth': fc.property(
    fc.integer({ min: 1, max: 16_000 }),
    fc.integer({ min: 1, max: 4 }),
    fc.tuple(fc.constantFrom('', ' '), fc.constantFrom('', 'B', 'iB', 'i')),
    (quarters, power, [gap, suffix]) => {
      const [given, bytes] = [`${quarters / 4}${gap}${' KMGT'[power]}${suffix}`, quarters * 2 ** (10 * power - 2)];
      assert.deepEqual([size(given), size(given.toLowerCase())], [bytes, bytes]);
      assert.ok(Math.abs(size(formatSize(bytes)) - bytes) <= bytes / 20);
      assert.throws(() => size(`${quarters}`), /no unit/);
    },
  ),

  'any text is a whole number of bytes, or is refused': fc.property(
    soup(...'019.,-e gGib\n', '4G', '9'.repeat(200)),
    (given) => {
      const found = outcome(() => size(given), InvalidArgumentError);
      if (found === undefined) return;
      assert.ok(Number.isSafeInteger(found) && found >= 0);
      assert.match(given.trim(), /^(0|(\d+|\d*\.\d+) ?(gi?b?|b))$/i);
    },
  ),

  'a range has the indexes that counting gives, whatever the order of its parts': fc.property(
    few(fc.tuple(fc.nat(20), fc.nat(30), fc.integer({ min: 1, max: 7 }), fc.nat()), 1),
    fc.option(fc.integer({ min: 1 }), { nil: undefined }),
    (shapes, maxRunning) => {
      const expected: number[] = [];
      let free = 0;
      const parts = shapes.map(([gap, length, step, place]) => {
        const [first, last] = [free + gap, free + gap + length];
        for (let index = first; index <= last; index += step) expected.push(index);
        free = last + 1;
        return { place, text: length === 0 ? `${first}` : `${first}-${last}${step > 1 ? `:${step}` : ''}` };
      });
      const range = parts
        .sort((a, b) => a.place - b.place)
        .map((part) => part.text)
        .join();
      assert.deepEqual(arrayRange(maxRunning ? `${range}%${maxRunning}` : range), { range, maxRunning });
      assert.deepEqual(indexesOf(range), expected);
    },
  ),

  'any text is a range that counts upwards, or is refused': fc.property(
    soup(...'0127-:,% .e', '1-9', '9'.repeat(20)),
    (given) => {
      const found = outcome(() => arrayRange(given), InvalidArgumentError);
      if (found === undefined) return;
      assert.ok(found.maxRunning === undefined || (Number.isSafeInteger(found.maxRunning) && found.maxRunning > 0));
      assert.ok(indexesOf(found.range).every((index, place, all) => index > (all[place - 1] ?? -1)));
    },
  ),

  'addresses read back, and mutated ones are refused or have a host and a port': fc.property(
    few(location, 1),
    textDamage,
    soup(...'a1:[],= .', ':80', ':65536'),
    (given, damage, noise) => {
      const list = given.map(spell).join();
      assert.deepEqual(addresses(list).map(endpoint), given);
      assert.deepEqual(peers(`c1=${spell(given[0]!)}`), [{ name: 'c1', address: spell(given[0]!) }]);
      for (const input of [damageText(list, damage), noise]) {
        const named = outcome(() => peers(`c1=${input}`), InvalidArgumentError)?.map(({ address }) => address);
        for (const address of [...(outcome(() => addresses(input), InvalidArgumentError) ?? []), ...(named ?? [])]) {
          const { host, port } = endpoint(address);
          assert.ok(/^[\w.:-]+$/.test(host) && port >= 1 && port <= 65_535, address);
        }
      }
    },
  ),
});
