import assert from 'node:assert/strict';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import type { Disk } from '../../src/ports/disk.js';
import { NewerFormat } from '../../src/protocol/version.js';
import { witnessOf } from '../../src/state/digest.js';
import { StateLoader, StateView } from '../../src/state/snapshot.js';
import { DamagedFile, segmentName } from '../../src/wal/files.js';
import { bodyOf, encodeFrame, readFrame, sourceOf } from '../../src/wal/frame.js';
import { blankMetadata, decodeRecord, encodeRecord, type LogRecord } from '../../src/wal/record.js';
import { recoverLog } from '../../src/wal/recovery.js';
import { readSnapshot, SnapshotEncoder } from '../../src/wal/snapshot-file.js';
import { Memory, type JournalEntry } from '../../src/worker/core/record.js';
import { decodeJournal, encodeJournal, encodeLine } from '../../src/worker/system/journal-format.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import {
  byteDamage,
  count,
  damageBytes,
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
  witness,
} from './inputs.js';

const headerBytes = 20;

/** Notes each read that is larger than both a frame's header and the file. A throw could pass for a refusal. */
function watching<T>(use: (watch: (bytes: Buffer) => ReturnType<typeof sourceOf>) => T) {
  const oversized: number[] = [];
  try {
    return use((bytes) => ({
      size: bytes.length,
      read(position, length) {
        if (length > Math.max(headerBytes, bytes.length - position)) oversized.push(length);
        return sourceOf(bytes).read(position, length);
      },
    }));
  } finally {
    assert.deepEqual(oversized, []);
  }
}

function chain(bodies: string[]) {
  let crc = 0;
  return bodies.map((body) => {
    const frame = encodeFrame(body, crc);
    crc = frame.crc;
    return frame.bytes;
  });
}

/** Undefined if the files are refused as damaged or as too new. */
function unlessRefused<T>(read: () => T) {
  try {
    return read();
  } catch (error) {
    if (error instanceof DamagedFile || error instanceof NewerFormat) return undefined;
    throw error;
  }
}

const frameAt = (bytes: Buffer) => watching((watch) => readFrame(watch(bytes), 0));

const logRecord = fc
  .tuple(record({ term: count, votedFor: fc.option(text) }), fc.option(witness), fc.integer({ min: 1 }), entryBodies)
  .map(([vote, witness, from, bodies]) => ({
    header: { ...blankMetadata, vote, witness, from },
    entries: numbered(bodies, from),
  }));

/** Appends, truncations and changes of segment, with the entries that the log holds after each record. */
const history = few(record({ bodies: entryBodies, drop: fc.nat(2), rolls: fc.boolean() }), 1).map((steps) => {
  const records: (LogRecord & { segment: number; held: unknown[] })[] = [];
  let held: LogRecord['entries'][number][] = [];
  let segment = 1;
  const write = (fields: object, bodies: (typeof steps)[number]['bodies'] = []) => {
    const from = held.length + 1;
    const entries = numbered(bodies, from);
    held = [...held, ...entries];
    records.push({ header: { ...blankMetadata, from, ...fields }, entries, segment, held });
  };
  write({ version: 1, opens: 1 });
  for (const { bodies, drop, rolls } of steps) {
    if (rolls) {
      write({ successor: segment + 1 });
      write({ version: 1, opens: ++segment });
    }
    held = held.slice(0, Math.max(0, held.length - drop));
    write({}, bodies);
  }
  return records;
});

function recover(records: { segment: number }[], frames: Buffer[]) {
  const files = new Map<string, Buffer>();
  for (const [index, frame] of frames.entries()) {
    const name = segmentName(records[index]!.segment);
    files.set(name, Buffer.concat([files.get(name) ?? Buffer.of(), frame]));
  }
  return watching((watch) => {
    const disk: Partial<Disk> = {
      list: () => [...files.keys()],
      size: (name) => files.get(name)!.length,
      read: (name, position, length) => watch(files.get(name)!).read(position, length),
    };
    return unlessRefused(() => recoverLog(disk as Disk, () => {}));
  });
}

const snapshot = fc.tuple(snapshotHeader, few(text.map((value) => `t${value}`))).map(([header, chunks]) => {
  const encoder = new SnapshotEncoder();
  const frames = [encoder.begin(header), ...chunks.map((chunk) => encoder.chunk(chunk)), encoder.end()];
  return { header, chunks, bytes: Buffer.concat(frames) };
});

const load = (bytes: Buffer, onChunk: (chunk: string) => void) =>
  watching((watch) => unlessRefused(() => readSnapshot('file', watch(bytes), onChunk)));

function ledgerOf(values: string[]) {
  const ledger = new Ledger();
  ledger.join('w', { cpus: 2 });
  for (const value of values) ledger.submit({ command: ['echo', value], env: { VALUE: value } });
  for (const id of ledger.schedule().slice(1)) ledger.finish(id);
  return ledger;
}

const view = new StateView(ledgerOf(['a', 'b', 'c']).state);
const stateChunks: string[] = [];
for (let chunk; (chunk = view.next()) !== undefined;) stateChunks.push(chunk);

const key = record({ id: fc.constantFrom('1', '2_3'), attempt: fc.constant(1) });
const changes = fc.array(
  fc.oneof(
    record({ type: fc.constant('joined'), clusterId: text, term: count }),
    record({ type: fc.constant('controllers'), addresses: few(text) }),
    record({ type: fc.constantFrom('accepted', 'accepted', 'forgotten'), key }),
    fc.tuple(key, text).map(([key, message]) => ({
      type: 'ended',
      fact: { type: 'jobFail', ...key, reason: 'worker-lost', message },
    })),
  ) as fc.Arbitrary<JournalEntry>,
  { maxLength: 5 },
);

function memoryOf(applied: JournalEntry[]) {
  const memory = new Memory('incarnation');
  for (const change of applied) memory.apply(change);
  return memory;
}

const journalLines = (applied: JournalEntry[]) => [encodeJournal('w', memoryOf([])), ...applied.map(encodeLine)];

properties('stored formats', {
  'a frame reads back, and not once it is damaged': fc.property(
    text,
    fc.nat(),
    byteDamage,
    (body, previous, damage) => {
      const frame = encodeFrame(body, previous);
      assert.deepEqual(frameAt(frame.bytes), frame);
      assert.equal(bodyOf(frame), body);
      assert.equal(typeof frameAt(damageBytes(frame.bytes, damage).bytes), 'string');
    },
  ),

  'a false length under a true checksum, or noise, is refused unread': fc.property(
    fc.integer({ min: 5, max: 2 ** 32 - 1 }),
    fc.uint8Array({ maxLength: 30, size: 'max' }),
    (length, noise) => {
      const { bytes } = encodeFrame('body', 0);
      bytes.writeUInt32LE(length, 4);
      bytes.writeUInt32LE(crc32(bytes.subarray(0, 16)), 16);
      assert.equal(frameAt(bytes), 'a frame is cut short');
      assert.equal(typeof frameAt(Buffer.from(noise)), 'string');
    },
  ),

  'a record reads back; a mutated one is refused or is a record': fc.property(
    logRecord,
    textDamage,
    (given, damage) => {
      assert.deepEqual(decodeRecord('file', encodeRecord(given)), given);
      const found = outcome(() => decodeRecord('file', damageText(encodeRecord(given), damage)));
      if (found) assert.deepEqual(decodeRecord('file', encodeRecord(found)), found);
    },
  ),

  'a log recovers whole, drops a damaged last frame, and refuses any other': fc.property(
    history,
    fc.nat(),
    byteDamage,
    (records, pick, damage) => {
      const frames = chain(records.map(encodeRecord));
      const whole = recover(records, frames);
      assert.deepEqual([whole?.torn, whole?.entries], [null, records.at(-1)!.held]);
      const index = pick % frames.length;
      const damaged = damageBytes(frames[index]!, damage).bytes;
      const found = recover(records, frames.with(index, damaged));
      // A byte slipped in before the last frame leaves a sound frame after the damage, which no torn write does.
      const isTorn = index === frames.length - 1 && !damaged.includes(frames[index]!);
      assert.deepEqual(found?.entries, isTorn ? records.at(-2)!.held : undefined);
    },
  ),

  'a log of mutated records under true checksums is refused or has no gap': fc.property(
    history,
    fc.nat(),
    textDamage,
    (records, pick, damage) => {
      const bodies = records.map(encodeRecord);
      const index = pick % bodies.length;
      const found = recover(records, chain(bodies.with(index, damageText(bodies[index]!, damage))));
      for (const [place, entry] of found?.entries.entries() ?? []) assert.equal(entry.lsn, place + 1);
    },
  ),

  'a snapshot reads back, and not once it is damaged': fc.property(snapshot, byteDamage, (given, damage) => {
    const chunks: string[] = [];
    assert.deepEqual([load(given.bytes, (chunk) => chunks.push(chunk)), chunks], [given.header, given.chunks]);
    assert.equal(
      load(damageBytes(given.bytes, damage).bytes, () => {}),
      undefined,
    );
  }),

  'a state keeps its digest through a snapshot': fc.property(few(text), (values) => {
    const { state } = ledgerOf(values);
    assert.deepEqual(witnessOf(copyThroughSnapshot(state)), witnessOf(state));
  }),

  'a mutated snapshot under true checksums is refused, or loads no more rows than it has': fc.property(
    fc.nat(stateChunks.length),
    textDamage,
    (index, damage) => {
      const header = JSON.stringify({ version: 1, lsn: 9, term: 1, membership: '', witness: view.witness });
      const sound = [header, ...stateChunks];
      const bodies = sound.with(index, damageText(sound[index]!, damage));
      const loader = new StateLoader();
      if (!load(Buffer.concat(chain([...bodies, ''])), (chunk) => loader.add(chunk))) return;
      const rows = Object.values(witnessOf(loader.finish(9)).counts).reduce((sum, size) => sum + size);
      assert.ok(rows <= bodies.join('\n').split('\n').length);
    },
  ),

  'a journal reads back, as appended and as rewritten': fc.property(changes, (applied) => {
    const memory = memoryOf(applied);
    for (const journal of [journalLines(applied).join(''), encodeJournal('w', memory)]) {
      assert.deepEqual(decodeJournal('file', journal), { name: 'w', memory });
    }
  }),

  'a damaged journal is refused, or keeps every change before the damage': fc.property(
    changes,
    byteDamage,
    (applied, damage) => {
      const whole = Buffer.from(journalLines(applied).join(''));
      const { bytes, offset } = damageBytes(whole, damage);
      const intact = whole.toString('utf8', 0, offset).split('\n').length - 2;
      const found = outcome(() => decodeJournal('file', bytes.toString()));
      if (!found) return assert.ok(damage.kind !== 'cut' || intact < 0, 'a torn tail was refused');
      // The damaged line counts if only its line break was hit.
      const allowed = [intact, intact + 1].map((length) =>
        encodeJournal('w', memoryOf(applied.slice(0, Math.max(0, length)))),
      );
      assert.ok(allowed.includes(encodeJournal('w', found.memory)));
    },
  ),

  'a journal with a mutated line under a true checksum is refused or can be rewritten': fc.property(
    changes,
    fc.nat(),
    textDamage,
    (applied, pick, damage) => {
      const lines = journalLines(applied);
      const index = pick % lines.length;
      const json = damageText(lines[index]!.slice(9, -1), damage);
      const line = `${crc32(json).toString(16).padStart(8, '0')} ${json}\n`;
      try {
        const { name, memory } = decodeJournal('file', lines.with(index, line).join(''));
        assert.deepEqual(decodeJournal('file', encodeJournal(name, memory)), { name, memory });
      } catch (error) {
        assert.match((error as Error).message, /^file (is damaged at line|has format version) \d/);
      }
    },
  ),
});
