import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sourceOf } from '../../src/wal/frame.js';
import { readSnapshot, SnapshotEncoder } from '../../src/wal/snapshot-file.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';
import { clusterSuite } from '../process/cluster-suite.js';
import { startLoad } from '../process/load.js';

/** By path within the folder. The lock names its holder, so every start rewrites it. */
function filesIn(folder: string) {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  const files = new Map(paths.map((path) => [path.slice(folder.length + 1), readFileSync(path)]));
  files.delete('lock');
  return files;
}

/** Damages the second frame of the newest segment, which has sound frames after it. */
function flipByte(folder: string) {
  const file = readdirSync(folder).findLast((name) => name.endsWith('.wal'))!;
  const bytes = readFileSync(join(folder, file));
  const offset = bytes.indexOf(bytes.subarray(0, 4), 4);
  assert.ok(bytes.includes(bytes.subarray(0, 4), offset + 4));
  bytes[offset + 24]! ^= 1;
  writeFileSync(join(folder, file), bytes);
  return { file, offset, bytes };
}

/** Renames one job in the snapshot, and repairs the checksums. */
function alterSnapshot(folder: string, jobName: string) {
  const file = readdirSync(folder).find((name) => name.endsWith('.snap'))!;
  const chunks: string[] = [];
  const header = readSnapshot(file, sourceOf(readFileSync(join(folder, file))), (chunk) => chunks.push(chunk));
  const encoder = new SnapshotEncoder();
  const bytes = Buffer.concat([
    encoder.begin(header),
    ...chunks.map((chunk) => encoder.chunk(chunk.replace(jobName, 'tampered'))),
    encoder.end(),
  ]);
  assert.ok(bytes.includes('tampered'));
  writeFileSync(join(folder, file), bytes);
  return { file, bytes };
}

function assertKeptAside(folder: string, { file, bytes }: { file: string; bytes: Buffer }) {
  const copies = [...filesIn(folder)].filter(([path]) => path.startsWith('aside-') && path.endsWith(`/${file}`));
  assert.ok(
    copies.some(([, copy]) => copy.equals(bytes)),
    `${file} was not kept aside`,
  );
}

/** Stops a follower, damages its directory and starts it again, with writes going on throughout. */
async function healsFrom<Damage>(cluster: ProcessCluster, context: TestContext, damage: (folder: string) => Damage) {
  const load = await startLoad(cluster, context);
  const victim = (await cluster.followers())[0]!;
  const folder = cluster.dataDir(victim);
  // Just after a snapshot there is one such file, and a few entries later the log has a middle.
  const { snapshotLsn } = await cluster.status(victim);
  await eventually('a fresh snapshot', async () => (await cluster.status(victim)).snapshotLsn > snapshotLsn);
  await load.advances();
  await cluster.terminate(victim);
  const damaged = damage(folder);
  await load.advances();

  cluster.start(victim);
  await eventually(`${victim} to vote again`, async () => {
    const { ready, role } = await cluster.status(victim);
    return ready && role === 'follower';
  });
  await load.finish();
  await cluster.converged();

  const run = cluster.process(victim);
  assert.equal(run.code, undefined);
  assert.doesNotMatch(run.stdout, /elected leader/);
  const { members } = await cluster.status(await cluster.leader());
  assert.deepEqual(members.map(({ id, voter }) => voter && id).sort(), cluster.controllers);
  return { folder, damaged, run, recovery: (await cluster.status(victim)).recovery };
}

const options = { workers: 0, controllerFlags: ['--snapshot-every', '80'] };

clusterSuite('a damaged follower process', options, (test) => {
  test('a flipped byte mid-log is CORRUPT, and heals with the segment kept aside', async (cluster, context) => {
    const { folder, damaged, run, recovery } = await healsFrom(cluster, context, flipByte);
    assert.equal(recovery.log, 'CORRUPT');
    assert.match(run.stdout, new RegExp(`CORRUPT.* ${damaged.file} at offset ${damaged.offset}\\b`));
    assertKeptAside(folder, damaged);
  });

  test('a wiped directory is filled again, and the member replaces its old self', async (cluster, context) => {
    const { run } = await healsFrom(cluster, context, (folder) => rmSync(folder, { recursive: true }));
    assert.match(run.stdout, /installed a snapshot from the leader/);
  });

  test('an altered snapshot is DIVERGENT, and heals with the snapshot kept aside', async (cluster, context) => {
    const xce = await cluster.client({}, context);
    const { id } = await xce.submit({ command: ['true'], name: 'original', hold: true });
    const { folder, damaged, run } = await healsFrom(cluster, context, (data) => alterSnapshot(data, 'original'));
    assert.match(run.stdout, /is fenced: .*DIVERGENT/);
    assertKeptAside(folder, damaged);
    for (const name of cluster.controllers) {
      assert.equal((await cluster.http(name, `GET /v1/jobs/${id}?stale=true`)).body.name, 'original');
    }
  });
});

suite('a lone controller process', (test) => {
  test('with a corrupt log it stays up, refuses everyone with the place of the damage, and changes no file', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const spec = { command: ['true'] };
    await cluster.http('c1', 'POST /v1/jobs', { body: spec });
    await cluster.terminate('c1');
    const { file, offset } = flipByte(cluster.dataDir('c1'));
    const files = filesIn(cluster.dataDir('c1'));
    const place = new RegExp(`${file} at offset ${offset}\\b`);

    cluster.start('c1');
    await eventually('the fence', async () => (await cluster.status('c1')).fenced);
    for (const request of ['POST /v1/jobs', 'GET /v1/jobs', 'GET /v1/jobs?stale=true']) {
      const { status, body } = await cluster.http('c1', request, request.startsWith('POST') ? { body: spec } : {});
      assert.deepEqual([status, body.error.code], [503, 'fenced']);
      assert.match(body.error.message, place);
    }
    const xce = await cluster.client({ retryForMs: 100 });
    await assert.rejects(xce.submit(spec), { code: 'fenced', outcome: 'rejected', message: place });
    await assert.rejects(xce.getJob('1'), { code: 'fenced', message: place });
    const submit = await cluster.xce(['submit', '--retry-for', '100ms', '--', 'true']);
    assert.deepEqual([submit.code, submit.stdout], [1, '']);
    assert.match(submit.stderr, new RegExp(`c1 is fenced: .*${place.source}`));
    const { stdout } = await cluster.xce(['status']);
    assert.match(stdout, new RegExp(`^fenced.*${place.source}`, 'm'));
    assert.match(stdout, /^recovery.*log CORRUPT, state not checked$/m);

    assert.equal(cluster.process('c1').code, undefined);
    assert.equal((await cluster.terminate('c1')).code, 0);
    assert.deepEqual(filesIn(cluster.dataDir('c1')), files);
  });
});
