import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Client } from '../../src/client/index.js';
import { gatedJob } from '../process/witness.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { smallDisk } from '../support/small-disk.js';
import { suite } from '../support/suite.js';
import { tally } from '../support/tally.js';

const workerNamed = async (xce: Client, wanted: string) =>
  (await xce.listWorkers()).workers.find(({ name }) => name === wanted)!;

const ended = (xce: Client, id: string) =>
  eventually(`job ${id} to end`, async () => {
    const job = await xce.getJob(id);
    return job.finishedAt ? job : Promise.reject(new Error(JSON.stringify([job.reason, job.message, job.tasks])));
  });

/** Fills every worker but `spared`, until the result is called. */
async function occupy(cluster: ProcessCluster, xce: Client, spared: string) {
  await xce.drainWorker(spared);
  const job = gatedJob(cluster.folder, 'busy');
  const others = cluster.workers.length - 1;
  await xce.submit({ command: job.command, cpus: 4, array: { range: `1-${others}` } });
  await eventually('the others to be busy', () => job.runs().length === others);
  await xce.resumeWorker(spared);
  return job.finish;
}

suite('sick workers', (test) => {
  test('one of two with a full disk costs no task, shows its reason, and comes back', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1, workers: 2 });
    const disk = await smallDisk(cluster, cluster.dataDir('w1'));
    cluster.launchers.w1 = disk.launcher;
    await cluster.startAll();
    const xce = await cluster.client();
    disk.fill();
    const tasks = tally(cluster.folder, 'tasks');
    const { id } = await xce.submit({ command: tasks.command, array: { range: '1-300' } });
    assert.equal((await ended(xce, id)).tasks!.done, 300);
    tasks.assertEachRanOnce(300);

    const [list, status] = [await cluster.output('workers', 'list'), await cluster.xce(['status'])];
    assert.match(list, /^w1 +out .*no space/im);
    assert.match(status.stdout + status.stderr, /w1 is out: .*no space/i);
    assert.match(await cluster.metrics('c1'), /^xce_worker_fault\{worker="w1",fault=".*no space.*"\} 1$/im);

    await xce.drainWorker('w2');
    const waiting = await xce.submit({ command: ['true'] });
    disk.free();
    const { state, worker } = await ended(xce, waiting.id);
    assert.deepEqual([state, worker, (await workerNamed(xce, 'w1')).fault], ['done', 'w1', null]);
    assert.deepEqual((await xce.status()).warnings, []);
  });

  test('a disk that fills under running tasks runs none twice, and their ends are not lost', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1, workers: 2 });
    const disk = await smallDisk(cluster, cluster.dataDir('w1'));
    cluster.launchers.w1 = disk.launcher;
    await cluster.startAll();
    const xce = await cluster.client();
    const tasks = tally(cluster.folder, 'tasks', 'sleep 0.02');
    const { id } = await xce.submit({ command: tasks.command, array: { range: '1-300' } });
    await eventually('some tasks', () => tasks.runs() >= 40);
    disk.fill();
    assert.equal((await ended(xce, id)).tasks!.done, 300);
    tasks.assertEachRanOnce(300);
  });

  test('one that restarts on a full disk says so, and comes back', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1 });
    const disk = await smallDisk(cluster, cluster.dataDir('w1'));
    cluster.launchers.w1 = disk.launcher;
    await cluster.startAll();
    const xce = await cluster.client();
    await cluster.kill('w1');
    disk.fill();
    cluster.start('w1');
    await eventually('its reason', async () => {
      assert.equal(cluster.process('w1').code, undefined, cluster.process('w1').stderr);
      return (await workerNamed(xce, 'w1')).fault;
    });
    disk.free();
    assert.equal((await ended(xce, (await xce.submit({ command: ['true'] })).id)).state, 'done');
  });

  test('tasks wait for busy workers when the idle one cannot enter their directory', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1, workers: 3 });
    const cwd = join(cluster.folder, 'shared/project');
    mkdirSync(cwd, { recursive: true });
    const cover = await smallDisk(cluster, join(cluster.folder, 'shared'));
    cluster.launchers.w1 = cover.launcher;
    await cluster.startAll();
    const xce = await cluster.client();
    const finish = await occupy(cluster, xce, 'w1');
    const tasks = tally(cluster.folder, 'tasks');
    const { id } = await xce.submit({ command: tasks.command, cwd, array: { range: '1-200' } });
    await eventually('a failed launch', async () => (await xce.getJob(`${id}_1`)).attempts[0]?.reason);
    const single = await xce.submit({ command: ['true'], cwd });
    finish();
    assert.equal((await ended(xce, id)).tasks!.done, 200);
    assert.equal((await ended(xce, single.id)).state, 'done');
    tasks.assertEachRanOnce(200);

    await cover.unmount();
    for (const name of ['w2', 'w3']) await xce.drainWorker(name);
    assert.equal((await ended(xce, (await xce.submit({ command: ['true'], cwd })).id)).state, 'done');
  });

  test('a job that waits for a worker that can launch it says so, and leaves the idle one to others', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1, workers: 2 });
    const cwd = join(cluster.folder, 'shared/project');
    mkdirSync(cwd, { recursive: true });
    cluster.launchers.w1 = (await smallDisk(cluster, join(cluster.folder, 'shared'))).launcher;
    await cluster.startAll();
    const xce = await cluster.client();
    await occupy(cluster, xce, 'w1');
    const { id } = await xce.submit({ command: ['true'], cwd });
    await eventually('a reason', async () => /it waits for .*cannot enter/.test(`${(await xce.getJob(id)).message}`));
    const other = await ended(xce, (await xce.submit({ command: ['true'] })).id);
    assert.deepEqual([other.state, other.worker], ['done', 'w1']);
  });

  test('jobs that can launch nowhere fail with the cause, past busy workers, and take none out', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 3 });
    const xce = await cluster.client();
    await occupy(cluster, xce, 'w1');
    const bad: [Parameters<Client['submit']>[0], RegExp][] = [
      [{ command: ['true'], cwd: `${cluster.folder}/missing` }, /cannot enter .*missing/],
      [{ command: ['no-such-program'] }, /cannot run no-such-program/],
      [{ script: '#!/no/such/shell\n' }, /\/no\/such\/shell/],
      [{ command: ['true'], output: `${cluster.folder}/busy.runs/out` }, /busy\.runs/],
      [{ command: ['true'], output: cluster.folder }, /output/],
      [{ command: ['true', 'x'.repeat(200_000)] }, /too long|too large/],
      [{ command: ['true'], env: { LARGE: 'x'.repeat(200_000) } }, /too long|too large/],
    ];
    for (const [spec, cause] of bad) {
      const { state, reason, message, attempts } = await ended(xce, (await xce.submit(spec)).id);
      assert.deepEqual([state, reason, attempts.length], ['failed', 'launch-failed', 1], `${message}`);
      assert.match(message!, cause);
    }
    const { id } = await xce.submit({ command: ['no-such-program'], array: { range: '1-300' } });
    assert.equal((await ended(xce, id)).tasks!.failed, 300);
    for (const name of cluster.workers) assert.doesNotMatch(cluster.process(name).stdout, /is out/);
    assert.equal((await ended(xce, (await xce.submit({ command: ['true'] })).id)).state, 'done');
  });

  test('a copy of a directory does not start what the original has started since', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const xce = await cluster.client();
    await cluster.terminate('w1');
    execFileSync('cp', ['-a', cluster.dataDir('w1'), cluster.dataDir('w1-copy')]);
    cluster.start('w1');
    await cluster.process('w1').printed(/joined the leader/);

    // The order reaches the worker, and the leader never hears that it has begun.
    await cluster.output('submit', '--follow', '--', 'true');
    cluster.freeze('w1');
    const job = gatedJob(cluster.folder, 'once');
    const { id } = await xce.submit({ command: job.command });
    await eventually('the order', async () => (await xce.getJob(id)).worker === 'w1');
    await cluster.output('status');
    cluster.freeze('c1');
    cluster.thaw('w1');
    await job.started();
    await cluster.kill('w1', 'c1');

    cluster.start('c1');
    cluster.startAs('w1-copy', ['worker', '--data', cluster.dataDir('w1-copy'), '--name', 'w1', '--cpus', '4']);
    const { reason, message } = await ended(xce, id);
    assert.deepEqual([reason, job.runs().length], ['worker-lost', 1]);
    assert.match(message!, /copy/);
  });
});
