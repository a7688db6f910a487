import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MemberStatus } from '../../src/protocol/status.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { startLoad } from '../process/load.js';
import { gatedJob } from '../process/witness.js';

async function change(cluster: ProcessCluster, ...args: string[]) {
  const { code, stdout, stderr } = await cluster.xce(['cluster', ...args, '--json']);
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

const votersOf = ({ members }: { members: MemberStatus[] }) =>
  members.flatMap(({ id, voter }) => (voter ? id : [])).sort();

async function runsJob(cluster: ProcessCluster) {
  const { code, stdout, stderr } = await cluster.xce(['submit', '--follow', '--quiet', '--', 'echo', 'ran']);
  assert.deepEqual([code, stdout], [0, 'ran\n'], stderr);
}

async function startNewcomers(cluster: ProcessCluster, names: string[]) {
  for (const name of names) cluster.startAs(name, cluster.joinCommandLine(name, 'c1'));
  for (const name of names) await cluster.process(name).printed(/listening/);
}

/** With an empty disk, a lone controller would found a second cluster. Under --join it never does. */
async function prepareToGrow(cluster: ProcessCluster) {
  await cluster.terminate('c1');
  cluster.startAs('c1', cluster.joinCommandLine('c1', 'c2'));
  await cluster.ready(['c1']);
}

suite('restarts and membership, with real processes', (test) => {
  test('restarting each of three in turn under load fails no call, and each hands over first', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const load = await startLoad(cluster, context);
    for (const name of cluster.controllers) {
      assert.deepEqual(await change(cluster, 'transfer', name), { leader: name });
      await cluster.leader([name]);
      const { code, stdout } = await cluster.terminate(name);
      assert.equal(code, 0);
      assert.match(stdout, /"stopping"[^]*"following a leader"/);
      await load.advances();
      cluster.start(name);
      await cluster.ready();
      await load.advances();
    }
    await load.finish();
    await cluster.converged();
  });

  test('a cluster grows from 1 to 3 to 5 and shrinks to 3 under load, and loses nothing', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, controllerFlags: ['--snapshot-every', '100'] });
    const load = await startLoad(cluster, context);
    const add = (name: string, ...flags: string[]) =>
      change(cluster, 'add', `${name}=${cluster.address(name)}`, ...flags);

    await startNewcomers(cluster, ['c2', 'c3']);
    await assert.rejects(add('c2'), /restart it with --join/);
    await prepareToGrow(cluster);
    await add('c2');
    assert.deepEqual(votersOf(await add('c3')), ['c1', 'c2', 'c3']);
    await load.advances();

    await startNewcomers(cluster, ['c4', 'c5']);
    assert.equal((await add('c4', '--no-wait')).members.length, 4);
    await add('c5');
    await eventually('five voters', async () => votersOf(await cluster.status('c1')).length === 5);
    await load.advances();

    await change(cluster, 'transfer', 'c1');
    assert.deepEqual(votersOf(await change(cluster, 'remove', 'c1')), ['c2', 'c3', 'c4', 'c5']);
    await eventually('c1 to say so', async () =>
      /^warning: .*has been removed/m.test((await cluster.xce(['status', '--node', cluster.address('c1')])).stdout),
    );
    await cluster.kill('c1');
    cluster.env.XCE_CONTROLLERS = cluster.address('c2');
    assert.deepEqual(votersOf(await change(cluster, 'remove', 'c3')), ['c2', 'c4', 'c5']);
    await cluster.kill('c3');

    await load.finish();
    await runsJob(cluster);
    await cluster.converged(['c2', 'c4', 'c5']);
  });

  test('a worker given only the first controller outlives it, and its own restart too', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    await Promise.all([prepareToGrow(cluster), startNewcomers(cluster, ['c2', 'c3'])]);
    for (const name of ['c2', 'c3']) await change(cluster, 'add', `${name}=${cluster.address(name)}`);
    await runsJob(cluster);

    await cluster.kill('c1');
    cluster.env.XCE_CONTROLLERS = cluster.address('c2');
    await runsJob(cluster);
    await cluster.kill('w1');
    cluster.startAs('w1', [...cluster.commandLine('w1'), '--controllers', cluster.address('c1')]);
    await runsJob(cluster);
  });

  test('a lone controller that is frozen for two worker graces loses no worker', async (context) => {
    const graceMs = 1500;
    const cluster = await ProcessCluster.start(context, {
      size: 1,
      controllerFlags: ['--worker-grace', `${graceMs}ms`],
    });
    const xce = await cluster.client();
    const job = gatedJob(cluster.folder, 'patient');
    const { id, lsn } = await xce.submit({ command: job.command });
    const pid = await job.started();

    cluster.freeze('c1');
    // The length of the freeze is what is being tested.
    await sleep(2 * graceMs);
    cluster.thaw('c1');
    job.finish();

    const { state, attempt } = await xce.wait(id);
    assert.deepEqual([state, attempt, job.runs()], ['done', 1, [pid]]);
    const { events } = await xce.call('listEvents', { from: lsn });
    assert.deepEqual(
      events.filter(({ type }) => type === 'worker.lost'),
      [],
    );
  });

  test('--retention purges finished jobs, and --max-jobs refuses one too many', async (context) => {
    const controllerFlags = ['--retention', '1ms', '--max-jobs', '2'];
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0, controllerFlags });
    const submit = () => cluster.http('c1', 'POST /v1/jobs', { body: { command: ['true'] } });
    await submit();
    await cluster.http('c1', 'POST /v1/jobs/1/cancel');
    await eventually('the purge', async () => (await cluster.http('c1', 'GET /v1/jobs/1')).status === 404);
    const answers = [await submit(), await submit(), await submit()];
    assert.deepEqual(
      answers.map(({ status, body }) => body.id ?? status),
      ['2', '3', 429],
    );
  });
});
