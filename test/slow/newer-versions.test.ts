// A newer segment is in unit/wal, a newer journal or status file in worker/restart, and a newer client in edge/transport.
import assert from 'node:assert/strict';
import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chooseLayout } from '../../src/cli/dev/layout.js';
import type { Channel, Connection } from '../../src/ports/network.js';
import { createNetwork } from '../../src/transport/network.js';
import { formatVersion, segmentName } from '../../src/wal/files.js';
import { encodeFrame, sourceOf } from '../../src/wal/frame.js';
import { encodeRecord, metadataOf } from '../../src/wal/record.js';
import { readChain } from '../../src/wal/segments.js';
import { readSnapshot, SnapshotEncoder } from '../../src/wal/snapshot-file.js';
import { openSystemDisk } from '../../src/wal/system-disk.js';
import { copyOf } from '../fixtures/fixture.js';
import { LoneController } from '../fixtures/lone-controller.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

const version = formatVersion + 1;
const newerHeader = JSON.stringify({ version });
const newerSnapshot = encodeFrame(newerHeader, 0).bytes;
const refusalOf = (file: string) =>
  `${file} has format version ${version}, and this xce reads up to ${formatVersion}; upgrade xce`;

function contentsOf(data: string) {
  return readdirSync(data).flatMap((name) => (name === 'lock' ? [] : [name, readFileSync(join(data, name))]));
}

/** Says hello, and returns all that is heard until the controller hangs up. */
async function greet(site: LoneController, channel: Channel, hello: object) {
  const connection = await new Promise<Connection>((resolve, reject) =>
    createNetwork({ token: site.env.XCE_TOKEN! }).dial(site.address, channel, (result) =>
      result.ok ? resolve(result.value) : reject(new Error(result.error.message)),
    ),
  );
  const heard: string[] = [];
  const closed = new Promise<string>((onClose) =>
    connection.listen({ onMessage: (text) => heard.push(text), onClose }),
  );
  connection.send(`${JSON.stringify({ type: 'hello', ...hello })}\n`);
  return { reason: await closed, heard };
}

suite('newer versions', (test) => {
  for (const [kind, bytes] of Object.entries({ identity: newerHeader, snapshot: newerSnapshot })) {
    test(`a newer ${kind} stops the start by name, and nothing is changed`, async (context) => {
      const site = await LoneController.prepare(context);
      const data = copyOf(site, 'format-1', 'controller');
      const file = readdirSync(data).find((name) => name.startsWith(kind))!;
      writeFileSync(join(data, file), bytes);
      const before = contentsOf(data);
      const { code, stderr } = await site.launch(data).ended;
      assert.equal(code, 1);
      assert.ok(stderr.includes(refusalOf(file)), stderr);
      assert.deepEqual(contentsOf(data), before);
    });
  }

  test('a snapshot with a table of a later release stops the start, and is not taken for damage', async (context) => {
    const site = await LoneController.prepare(context);
    const data = copyOf(site, 'format-1', 'controller');
    const file = join(
      data,
      readdirSync(data).find((name) => name.startsWith('snapshot'))!,
    );
    const header = readSnapshot(file, sourceOf(readFileSync(file)), () => {});
    const encoder = new SnapshotEncoder();
    writeFileSync(file, Buffer.concat([encoder.begin(header), encoder.chunk('reservations\n{}'), encoder.end()]));
    const before = contentsOf(data);
    const { code, stderr } = await site.launch(data).ended;
    assert.equal(code, 1);
    assert.match(stderr, /the table "reservations", which this xce does not know; upgrade xce/);
    assert.deepEqual(contentsOf(data), before);
  });

  test('a newer layout of xce dev is refused by name', (context) => {
    const folder = temporaryFolder(context);
    writeFileSync(join(folder, 'layout.json'), newerHeader);
    assert.throws(() => chooseLayout(folder, {}), new RegExp(refusalOf('layout.json')));
  });

  test('a newer backup is refused by name, and no directory is made', async (context) => {
    const site = await LoneController.prepare(context);
    writeFileSync(join(site.folder, 'newer.snap'), newerSnapshot);
    await assert.rejects(site.restore('newer.snap', 'restored'), new RegExp(refusalOf('newer.snap')));
    assert.equal(existsSync(join(site.folder, 'restored')), false);
  });

  test('a peer or a worker with no version in common is told both ranges', async (context) => {
    const site = await LoneController.prepare(context);
    const { run, client } = await site.open('data');
    const versions = { min: 98, max: 99 };
    const gap = (who: string) =>
      new RegExp(`${who} speaks protocol versions 98 to 99 and this controller 1 to \\d+; upgrade`);

    assert.match((await greet(site, 'peer', { name: 'c2', versions })).reason, gap('c2'));
    await run.printed(gap('refused a peer: .*c2'));
    const { heard } = await greet(site, 'worker', { name: 'w1', versions });
    assert.match(
      heard.map((text) => JSON.parse(text)).find(({ type }) => type === 'refused').reason,
      gap('the worker w1'),
    );
    assert.deepEqual((await client.listWorkers()).workers, []);
  });

  test('a committed entry of an unknown type fences the controller by name, and it stays up', async (context) => {
    const site = await LoneController.prepare(context);
    const data = copyOf(site, 'format-1', 'controller');
    const last = [...readChain(openSystemDisk(data))].at(-1)!;
    const lsn = last.header.from + last.entries.length;
    const record = encodeRecord({
      header: { ...metadataOf(last.header), from: lsn, watermark: lsn },
      entries: [{ lsn, term: last.header.vote.term, kind: 'data', payload: '{"type":"novel"}' }],
    });
    appendFileSync(join(data, segmentName(last.segment)), encodeFrame(record, last.frame.crc).bytes);
    site.launch(data);
    const fence = await eventually('a fence', async () => (await site.status()).fenced);
    assert.match(fence, /its type, novel, is unknown to this version/);
  });
});
