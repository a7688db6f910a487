// Controllers that run out of disk or of descriptors.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { restartCorrupt } from '../edge/corrupt-member.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { smallDisk } from '../support/small-disk.js';
import { suite } from '../support/suite.js';
import { tally } from '../support/tally.js';

/** Writes until all of `names` are fenced, and returns the ids that were confirmed. */
async function writeUntilFenced(cluster: ProcessCluster, names: string[]) {
  const xce = await cluster.client({ retryForMs: 200 });
  const confirmed: string[] = [];
  for (const name of names) {
    await eventually(`${name} to be fenced`, async () => {
      const job = await xce.submit({ script: `# ${'x'.repeat(20_000)}`, hold: true }).catch(() => undefined);
      if (job) confirmed.push(job.id);
      return cluster.process(name).stdout.includes('is fenced');
    });
  }
  return confirmed;
}

async function assertResumes(cluster: ProcessCluster, confirmed: string[]) {
  await cluster.ready();
  const xce = await cluster.client();
  for (const id of confirmed) assert.equal((await xce.getJob(id)).id, id);
  assert.equal(await cluster.output('submit', '--follow', '--quiet', '--', 'echo', 'ran'), 'ran\n');
  await cluster.converged();
  for (const name of cluster.controllers) assert.equal((await cluster.status(name)).fenced, null);
}

suite('shortages', (test) => {
  for (const size of [3, 1]) {
    test(`with the disks of a majority of ${size} full, status says so, and it resumes unaided`, async (context) => {
      const cluster = await ProcessCluster.prepare(context, { size });
      const victims = cluster.controllers.slice(0, 2);
      const disks = await Promise.all(victims.map((name) => smallDisk(cluster, cluster.dataDir(name))));
      for (const [index, name] of victims.entries()) cluster.launchers[name] = disks[index]!.launcher;
      await cluster.startAll();
      await cluster.lead('c1');
      const xce = await cluster.client();
      const tasks = tally(cluster.folder, 'tasks', 'sleep 0.1');
      const { id } = await xce.submit({ command: tasks.command, array: { range: '1-60' } });
      const before = await cluster.status('c1');

      for (const disk of disks) disk.fill();
      const confirmed = await writeUntilFenced(cluster, victims);
      for (const name of victims) {
        const { fenced, ready, clusterId, term, level } = await cluster.status(name);
        assert.match(fenced!, /ENOSPC|no space/i);
        assert.deepEqual([ready, clusterId, level, term >= before.term], [false, before.clusterId, 2, true]);
        assert.match(await cluster.metrics(name), /^xce_fenced 1$/m);
      }
      const meanwhile = await cluster.xce(['status', '--controllers', cluster.address('c1')]);
      assert.match(meanwhile.stdout, /^fenced .*disk/m);
      assert.doesNotMatch(meanwhile.stdout, /not formed/);
      const refused = await cluster.xce(['submit', '--retry-for', '3s', '--', 'true']);
      assert.notEqual(refused.code, 0);

      for (const disk of disks) disk.free();
      await assertResumes(cluster, confirmed);
      assert.equal((await xce.wait(id)).state, 'done');
      tasks.assertEachRanOnce(60);
      for (const name of victims) {
        const { healed } = await cluster.status(name);
        assert.deepEqual([/disk/.test(healed!.from), healed!.oldFiles], [true, null]);
      }
    });
  }

  test('a controller that starts on a full disk waits for room', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1 });
    const disk = await smallDisk(cluster, cluster.dataDir('c1'));
    cluster.launchers.c1 = disk.launcher;
    await cluster.startAll();
    disk.fill();
    const confirmed = await writeUntilFenced(cluster, ['c1']);
    await cluster.kill('c1');
    cluster.start('c1');
    await cluster.process('c1').printed(/listening/);
    const more = await writeUntilFenced(cluster, ['c1']);
    assert.doesNotMatch((await cluster.xce(['status'])).stdout, /not formed/);
    disk.free();
    await assertResumes(cluster, [...confirmed, ...more]);
  });

  test('a majority without descriptors resumes unaided', async (context) => {
    const cluster = await ProcessCluster.start(context, { controllerFlags: ['--snapshot-every', '10'] });
    const victims = ['c1', 'c2'];
    const limit = (name: string, count: number) =>
      execFileSync('prlimit', [`--pid=${cluster.process(name).child.pid}`, `--nofile=${count}:`]);
    await cluster.lead('c3');
    const { clusterId } = await cluster.status('c3');
    for (const name of victims) limit(name, 3);
    const confirmed = await writeUntilFenced(cluster, victims);
    await eventually('c3 to lose its majority', async () => !(await cluster.status('c3')).ready);
    assert.equal((await cluster.status('c3')).clusterId, clusterId);
    for (const name of victims) limit(name, 1024);
    await assertResumes(cluster, confirmed);
    for (const name of victims) assert.match((await cluster.status(name)).healed!.from, /EMFILE|too many open/i);
  });

  test('a member that has healed says when, from what, and where its old files are', async (context) => {
    const cluster = await ProcessCluster.start(context);
    await cluster.output('submit', '--follow', '--', 'true');
    await cluster.terminate('c2');
    await cluster.terminate('c1');
    await restartCorrupt(cluster, 'c3');
    cluster.start('c1', 'c2');
    await cluster.converged();
    const { healed } = await cluster.status('c3');
    assert.match(healed!.from, /CORRUPT/);
    assert.ok(existsSync(healed!.oldFiles!) && readdirSync(healed!.oldFiles!).some((file) => file.endsWith('.wal')));
    const text = await cluster.output('status', '--node', cluster.address('c3'));
    assert.match(text, /^healed +at \d{4}-.*CORRUPT/m);
    assert.ok(text.includes(healed!.oldFiles!));
    assert.doesNotMatch(text, /state pending/);
  });
});
