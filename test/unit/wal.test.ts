// The log on a real disk.
import assert from 'node:assert/strict';
import { appendFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { systemClock, systemRandom } from '../../src/cli/daemon/system-ports.js';
import type { Disk } from '../../src/ports/disk.js';
import { NewerFormat } from '../../src/protocol/version.js';
import type { StoredSnapshot } from '../../src/wal/contract.js';
import { createDirectory, readIdentity } from '../../src/wal/directory.js';
import { DamagedFile, segmentName, segmentsOn } from '../../src/wal/files.js';
import { encodeFrame } from '../../src/wal/frame.js';
import { recoverLog } from '../../src/wal/recovery.js';
import { SnapshotWriter } from '../../src/wal/snapshot-file.js';
import { openSystemDisk } from '../../src/wal/system-disk.js';
import { Wal } from '../../src/wal/wal.js';
import { suite, type TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

const entry = (lsn: number, term = 1, payload = `"é${lsn}"`) => ({ lsn, term, kind: 'data', payload }) as const;
const recover = (disk: Disk) => recoverLog(disk, () => {});
const pathOf = (disk: Disk, segment: number) => join(disk.path, segmentName(segment));

async function open(context: TestContext, disk: Disk) {
  const recovered = recover(disk);
  const syncs: unknown[] = [];
  const wal = new Wal({ disk, clock: systemClock }, recovered, {
    marks: () => ({ watermark: 0, witness: null }),
    onSynced: (last) => syncs.push(last?.lsn ?? null),
    onFailure: assert.ifError,
  });
  context.defer(() => wal.abandon());
  await new Promise<void>((resolve) => wal.start(recovered, resolve));
  return { wal, syncs, synced: () => new Promise<void>((resolve) => wal.afterSync(resolve)) };
}

/** A log of one frame for each entry. */
async function written(context: TestContext, count: number, payload?: string) {
  const disk = openSystemDisk(temporaryFolder(context));
  await promisify(createDirectory)(disk, { name: 'c1', incarnation: 'i' });
  const log = await open(context, disk);
  for (let lsn = 1; lsn <= count; lsn++) {
    log.wal.append(entry(lsn, 1, payload));
    await log.synced();
  }
  return { disk, ...log };
}

function damageOf(disk: Disk) {
  try {
    recover(disk);
  } catch (error) {
    if (error instanceof DamagedFile) return error.damage;
    throw error;
  }
  assert.fail('the log was not found corrupt');
}

const large = `"${'x'.repeat(3_000_000)}"`;

suite('the write-ahead log', (test) => {
  test('calls made together share a sync, and a truncation voids the mark of the write under way', async (context) => {
    const { disk, wal, syncs, synced } = await written(context, 0);
    for (const lsn of [1, 2, 3]) wal.append(entry(lsn));
    await new Promise(setImmediate);
    wal.truncateAfter(entry(1));
    wal.append(entry(2, 2));
    wal.saveVote({ term: 2, votedFor: 'j' });
    await synced();
    assert.deepEqual(syncs, [null, 2]);
    const { entries, metadata, torn } = recover(disk);
    assert.deepEqual([entries, metadata.vote, torn], [[entry(1), entry(2, 2)], { term: 2, votedFor: 'j' }, null]);
  });

  const frame = encodeFrame('x'.repeat(100), 0).bytes;
  const tails = {
    'half a frame': frame.subarray(0, 60),
    zeros: Buffer.alloc(4096),
    'a huge length': Buffer.from(frame).fill(0xff, 4, 8),
  };
  for (const [name, tail] of Object.entries(tails)) {
    test(`${name} at the end is trimmed`, async (context) => {
      const { disk, wal } = await written(context, 3);
      wal.abandon();
      const offset = disk.size(segmentName(1));
      appendFileSync(pathOf(disk, 1), tail);
      assert.equal(recover(disk).torn?.offset, offset);
      const again = await open(context, disk);
      again.wal.append(entry(4));
      await again.synced();
      assert.deepEqual([recover(disk).torn, recover(disk).entries.length], [null, 4]);
    });
  }

  test('a flipped byte in any sealed frame is corruption, placed by file and offset', async (context) => {
    const { disk, wal } = await written(context, 2);
    const sealedBytes = disk.size(segmentName(1));
    await new Promise<void>((resolve) => wal.close(resolve));
    const sound = readFileSync(pathOf(disk, 1));
    for (let position = 0; position < sealedBytes; position++) {
      writeFileSync(pathOf(disk, 1), sound.with(position, sound[position]! ^ 1));
      const { file, offset } = damageOf(disk);
      assert.ok(file === segmentName(1) && offset <= position && position - offset < 200);
    }
  });

  test('whichever segment is missing, it is named', async (context) => {
    const { disk, wal } = await written(context, 7, large);
    wal.abandon();
    assert.deepEqual([segmentsOn(disk), recover(disk).entries.length], [[1, 2, 3], 7]);
    for (const segment of [1, 2, 3]) {
      const bytes = readFileSync(pathOf(disk, segment));
      rmSync(pathOf(disk, segment));
      assert.deepEqual(damageOf(disk), { file: segmentName(segment), offset: 0, reason: 'a segment is missing' });
      writeFileSync(pathOf(disk, segment), bytes);
    }
  });

  test('a snapshot replaces the segments that it covers, and must itself be whole', async (context) => {
    const { disk, wal, synced } = await written(context, 7, large);
    const header = { lsn: 6, term: 1, membership: '{}', witness: { lsn: 6, counts: {}, digest: '1:0' } };
    const writer = new SnapshotWriter({ disk, clock: systemClock, random: systemRandom }, header, assert.ifError);
    for (const chunk of ['one', 'two']) writer.write(chunk, () => {});
    const snapshot = await new Promise<StoredSnapshot>((resolve) => writer.finish(resolve));
    wal.compact(snapshot);
    await synced();
    wal.abandon();
    const chunks: string[] = [];
    const { entries } = recoverLog(disk, (chunk) => chunks.push(chunk));
    assert.deepEqual([segmentsOn(disk)[0], chunks, entries.map(({ lsn }) => lsn)], [3, ['one', 'two'], [7]]);
    const path = join(disk.path, snapshot.file);
    writeFileSync(path, readFileSync(path).subarray(0, -20));
    assert.equal(damageOf(disk).file, snapshot.file);
  });

  test("a newer format, or a stranger's files, are refused rather than called damage", async (context) => {
    const { disk, wal } = await written(context, 0);
    wal.abandon();
    writeFileSync(pathOf(disk, 1), encodeFrame('{"version":2}\n', 0).bytes);
    assert.throws(
      () => recover(disk),
      (error) => error instanceof NewerFormat && /format version 2/.test(error.message),
    );
    const other = openSystemDisk(temporaryFolder(context));
    writeFileSync(join(other.path, 'notes.txt'), '');
    assert.throws(() => readIdentity(other), /holds notes.txt/);
  });
});
