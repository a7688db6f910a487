import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { encodeFrame, sourceOf } from '../../src/wal/frame.js';
import { encodeRecord, metadataOf, type LogRecord } from '../../src/wal/record.js';
import { readChain } from '../../src/wal/segments.js';
import { readSnapshot, SnapshotEncoder } from '../../src/wal/snapshot-file.js';
import { openSystemDisk } from '../../src/wal/system-disk.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

function filesIn(folder: string) {
  const names = readdirSync(folder).filter((name) => statSync(join(folder, name)).isFile());
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name), 'latin1')]));
}

function assertKeptAside(aside: string, originals: Record<string, string>) {
  assert.deepEqual({ ...filesIn(aside), lock: originals.lock }, originals);
}

function answering(cluster: ProcessCluster, answer: string, args: string[]) {
  const run = cluster.startXce(args);
  run.child.stdin.end(answer);
  return run.ended;
}

async function json(cluster: ProcessCluster, args: string[], expectedCode = 0) {
  const { code, stdout, stderr } = await cluster.xce([...args, '--json']);
  assert.equal(code, expectedCode, stderr);
  return JSON.parse(stdout);
}

async function submit(cluster: ProcessCluster, node: string, name: string): Promise<string> {
  const { body } = await cluster.http(node, 'POST /v1/jobs', { body: { name, command: ['true'] } });
  assert.ok(body.id, JSON.stringify(body));
  return body.id;
}

async function jobNames(cluster: ProcessCluster, node: string) {
  return (await cluster.http(node, 'GET /v1/jobs')).body.jobs.map((job: { name: string }) => job.name);
}

function startAlone(cluster: ProcessCluster, name: string, data: string, ...flags: string[]) {
  cluster.startAs(name, ['controller', '--id', name, '--data', data, '--listen', cluster.address(name), ...flags]);
}

/** Appends a sound frame, as the controller would have. */
function appendRecord(data: string, make: (lsn: number, header: LogRecord['header']) => LogRecord) {
  const last = [...readChain(openSystemDisk(data))].at(-1)!;
  const from = last.header.from + last.entries.length;
  const frame = encodeFrame(encodeRecord(make(from, { ...metadataOf(last.header), from })), last.frame.crc);
  const segment = readdirSync(data).findLast((name) => name.endsWith('.wal'))!;
  writeFileSync(join(data, segment), frame.bytes, { flag: 'a' });
}

function flipByteOf(path: string, text: string) {
  const bytes = readFileSync(path);
  assert.ok(bytes.includes(text));
  bytes[bytes.indexOf(text)]! ^= 1;
  writeFileSync(path, bytes);
}

const snapshotIn = (data: string) =>
  join(
    data,
    readdirSync(data).find((name) => name.endsWith('.snap'))!,
  );

suite('disaster tools', (test) => {
  test('a backup taken under load restores into a new cluster, with jobs held and ids moved on', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const xce = await cluster.client();
    const running = await xce.submit({ command: ['sleep', '600'], cpus: 4 });
    await eventually('a running job', async () => (await xce.getJob(running.id)).state === 'running');
    const waiting = await xce.submit({ command: ['true'] });
    const file = join(cluster.folder, 'backup');
    let isSaved = false;
    const load = (async () => {
      while (!isSaved) await xce.submit({ command: ['true'] });
    })();
    const backup = await json(cluster, ['cluster', 'backup', file]).finally(() => (isSaved = true));
    await load;
    await xce.close();
    assert.equal(statSync(file).mode & 0o777, 0o600);
    await cluster.kill('c1', 'w1');

    const [data, spare, damaged] = [cluster.dataDir('new'), cluster.dataDir('spare'), `${file}.damaged`];
    cpSync(file, damaged);
    flipByteOf(damaged, 'sleep');
    const [declined, unsound, occupied] = await Promise.all([
      answering(cluster, '', ['cluster', 'restore', file, '--data', data]),
      cluster.xce(['cluster', 'restore', damaged, '--data', data, '--yes']),
      cluster.xce(['cluster', 'restore', file, '--data', cluster.dataDir('c1'), '--yes']),
    ]);
    assert.deepEqual([declined.code, unsound.code, occupied.code, existsSync(data)], [1, 1, 1, false]);
    assert.match(unsound.stderr, /not a sound backup/);
    assert.match(occupied.stderr, /empty directory/);

    const earlier = await json(cluster, ['cluster', 'restore', file, '--data', spare, '--yes']);
    const restored = await json(cluster, ['cluster', 'restore', file, '--data', data, '--yes']);
    assert.ok(Number(restored.nextJobId) > Number(earlier.nextJobId) && Number(earlier.nextJobId) > 1e9);
    assert.deepEqual([restored.jobs, restored.heldJobs], [backup.jobs, backup.jobs]);
    startAlone(cluster, 'c1', data);
    cluster.start('w2');
    await cluster.ready();
    const { clusterId, recovery } = await cluster.status('c1');
    assert.deepEqual(recovery, { log: 'CLEAN', state: 'CLEAN' });
    assert.notEqual(clusterId, backup.clusterId);

    const successor = await cluster.client();
    for (const { id } of [running, waiting]) assert.equal((await successor.getJob(id)).reason, 'held');
    const fresh = await successor.submit({ command: ['true'] });
    assert.equal(fresh.id, restored.nextJobId);
    await successor.release(waiting.id);
    for (const { id } of [waiting, fresh]) assert.equal((await successor.wait(id)).state, 'done');
  });

  test('one survivor recovers with its whole log, and the cluster grows again', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const data = cluster.dataDir('c1');
    await submit(cluster, await cluster.leader(), 'committed');
    await cluster.converged();
    const recover = ['cluster', 'recover', '--data', data];
    assert.match((await cluster.xce([...recover, '--yes'])).stderr, /in use by controller c1/);
    await cluster.kill('c1', 'c2', 'c3');
    const model = [...readChain(openSystemDisk(data))]
      .flatMap(({ entries }) => entries)
      .find(({ payload }) => payload.includes('"committed"'))!;
    const payload = JSON.stringify({ ...JSON.parse(model.payload.replace('committed', 'in-doubt')), key: 'other' });
    appendRecord(data, (lsn, header) => ({
      header,
      entries: [{ lsn, term: header.vote.term, kind: 'data', payload }],
    }));

    const before = filesIn(data);
    const declined = await answering(cluster, 'no\n', recover);
    assert.equal(declined.code, 1);
    assert.match(declined.stderr, /only c2, c3 had are lost/);
    assert.deepEqual([filesIn(data), readdirSync(data)], [before, Object.keys(before)]);

    const accepted = await answering(cluster, 'yes\n', [...recover, '--json']);
    assertKeptAside(JSON.parse(accepted.stdout).aside, before);
    startAlone(cluster, 'c1', data, '--join', cluster.address('c2'));
    await cluster.ready(['c1']);
    assert.deepEqual(await jobNames(cluster, 'c1'), ['committed', 'in-doubt']);

    for (const name of ['c2', 'c3'])
      startAlone(cluster, name, cluster.dataDir(`new-${name}`), '--join', cluster.address('c1'));
    for (const name of ['c2', 'c3']) await cluster.process(name).printed(/listening/);
    const xce = await cluster.client({ controllers: [cluster.address('c1')] });
    for (const name of ['c2', 'c3']) await xce.call('addMember', { name, address: cluster.address(name) });
    await eventually('three voters', async () => {
      const voters = (await cluster.status('c1')).members.filter(({ voter }) => voter);
      return voters.map(({ address }) => address).join() === cluster.addresses.join();
    });
    await cluster.converged();
    await cluster.kill('c1');
    assert.deepEqual(await jobNames(cluster, await cluster.leader(['c2', 'c3'])), ['committed', 'in-doubt']);
  });

  test('a corrupt log is dumped, judged and cut back, and a divergent state is accepted', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const data = cluster.dataDir('c1');
    const verdicts = async (expectedCode: number) => {
      const { log, state } = await json(cluster, ['wal', 'verify', '--data', data], expectedCode);
      return `${log} ${state}`;
    };
    for (const name of ['first', 'second', 'third']) await submit(cluster, 'c1', name);
    await cluster.http('c1', 'POST /v1/jobs', { body: { command: ['echo', '\u009b31m'] } });
    await cluster.terminate('c1');
    assert.equal(await verdicts(0), 'CLEAN CLEAN');

    flipByteOf(join(data, 'log-0000000001.wal'), 'second');
    const corrupt = filesIn(data);
    assert.equal(await verdicts(1), 'CORRUPT null');
    const { stdout } = await cluster.xce(['wal', 'dump', data]);
    assert.match(stdout, /data .*"first".*\ndamage: .*offset \d+\n.*"third".*\n.*\\u009b31m[^]*watermark/);
    const lsn = Number(/^(\d+) .*"first"/m.exec(stdout)![1]);
    const declined = await answering(cluster, 'maybe\n', ['wal', 'repair', data]);
    assert.match(declined.stderr, new RegExp(`drops LSNs ${lsn + 1} to ${lsn + 3}[^]*nothing has been changed`));
    assert.deepEqual(filesIn(data), corrupt);
    assertKeptAside((await json(cluster, ['wal', 'repair', data, '--yes'])).aside, corrupt);
    cluster.start('c1');
    await cluster.ready();
    assert.ok(Number(await submit(cluster, 'c1', 'later')) > 1e9);
    assert.deepEqual(await jobNames(cluster, 'c1'), ['first', 'later']);
    const { clusterId } = await cluster.status('c1');
    await cluster.terminate('c1');

    const [snapshot, encoder, chunks] = [snapshotIn(data), new SnapshotEncoder(), [] as string[]];
    const header = readSnapshot(snapshot, sourceOf(readFileSync(snapshot)), (chunk) => chunks.push(chunk));
    const altered = chunks.map((chunk) => chunk.replace('"first"', '"altered"'));
    writeFileSync(
      snapshot,
      Buffer.concat([encoder.begin(header), ...[...altered, ''].map((text) => encoder.chunk(text))]),
    );
    assert.equal(await verdicts(1), 'CLEAN DIVERGENT');
    cluster.start('c1');
    await eventually('a fence', async () => (await cluster.status('c1')).fenced);
    await cluster.terminate('c1');
    assert.equal((await json(cluster, ['wal', 'repair', data, '--yes'])).repaired, true);
    cluster.start('c1');
    await cluster.ready();
    assert.equal((await cluster.status('c1')).clusterId, clusterId);
    assert.deepEqual(await jobNames(cluster, 'c1'), ['altered', 'later']);
    await cluster.terminate('c1');

    appendRecord(data, (lsn, header) => ({
      header: { ...header, watermark: lsn },
      entries: [{ lsn, term: header.vote.term, kind: 'data', payload: '{"type":"novel"}' }],
    }));
    assert.match((await cluster.xce(['wal', 'repair', data, '--yes'])).stderr, /entry \d+ cannot be applied/);
    flipByteOf(snapshotIn(data), 'altered');
    assert.match((await cluster.xce(['wal', 'repair', data, '--yes'])).stderr, /xce cluster restore/);
  });

  test('a repair drops nothing that a snapshot covers, and one that was cut short can be run again', async (context) => {
    const options = { size: 1, workers: 0, controllerFlags: ['--snapshot-every', '10'] };
    const cluster = await ProcessCluster.start(context, options);
    const data = cluster.dataDir('c1');
    const names = Array.from({ length: 12 }, (_, index) => `job-${index}`);
    for (const name of names) await submit(cluster, 'c1', name);
    await eventually('a snapshot', async () => (await cluster.status('c1')).snapshotLsn > 0);
    await cluster.terminate('c1');
    flipByteOf(join(data, 'log-0000000001.wal'), 'job-1');

    const { aside, jobs } = await json(cluster, ['wal', 'repair', data, '--yes']);
    assert.equal(jobs, names.length);
    // As a crash just before the switch leaves it: the old log, with the new identity and snapshot.
    for (const name of readdirSync(data)) if (name.endsWith('.wal')) rmSync(join(data, name));
    cpSync(aside, data, { recursive: true, force: false });
    await json(cluster, ['wal', 'repair', data, '--yes']);
    cluster.start('c1');
    await cluster.ready();
    assert.deepEqual(await jobNames(cluster, 'c1'), names);
  });
});
