// This release beside the real 1.0.0.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readdirSync, rmSync } from 'node:fs';
import { reservePorts } from '../../scripts/free-ports.js';
import type { Client } from '../../src/client/index.js';
import { gatedJob } from '../process/witness.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster, Sandbox, type ClusterOptions, type Launcher } from '../support/process-cluster.js';
import { releasedExecutable, releasedLibrary } from '../support/released.js';
import { suite, type TestContext } from '../support/suite.js';
import { tally } from '../support/tally.js';

const old: Launcher = { executable: releasedExecutable() };
const current: Launcher = {};
const snapshotEvery = 40;
const installed = /installed a snapshot from the leader/;

function startWithOld(context: TestContext, names: string[], options: ClusterOptions = {}) {
  const launchers = Object.fromEntries(names.map((name) => [name, old]));
  return ProcessCluster.start(context, {
    launchers,
    controllerFlags: ['--snapshot-every', `${snapshotEvery}`],
    ...options,
  });
}

async function restart(cluster: ProcessCluster, name: string, launcher: Launcher) {
  await cluster.terminate(name);
  cluster.launchers[name] = launcher;
  cluster.start(name);
  await (name.startsWith('w') ? cluster.process(name).printed(/joined the leader/) : cluster.ready([name]));
}

async function logOf(xce: Client, id: string) {
  const chunks = [];
  for await (const chunk of xce.logs(id)) chunks.push(chunk);
  return Buffer.concat(chunks).toString();
}

/** Work of every kind that the two releases might store or run differently. */
async function work(cluster: ProcessCluster, xce: Client) {
  const ended = async (spec: Parameters<Client['submit']>[0]) => xce.wait((await xce.submit(spec)).id);
  const tasks = tally(cluster.folder, randomUUID());
  const flaky = tally(cluster.folder, randomUUID(), 'exit 3');
  const shared = { PATH: process.env.PATH, PADDING: 'x'.repeat(2000) };
  const seeds = ['1', '2', '3'];
  const [array, lines, nowhere, retried, ...seeded] = await Promise.all([
    ended({ script: `#!/bin/sh\n${tasks.line}\n`, array: { range: '1-12' }, env: shared }),
    ended({ command: ['sh', '-c', 'echo "$XCE_TASK_LINE"'], array: { lines: ['a "b"', 'é\\'] } }),
    ended({ command: ['true'], cwd: `${cluster.folder}/missing` }),
    ended({ command: flaky.command, retries: 1 }),
    ...seeds.map((SEED) => ended({ command: ['sh', '-c', 'echo $SEED ${#PADDING}'], env: { ...shared, SEED } })),
  ]);
  assert.equal(array.state, 'done');
  tasks.assertEachRanOnce(12);
  assert.equal((await xce.listTasks(lines.id)).jobs.length, 2);
  const [, last] = (await xce.listTasks(lines.id)).jobs;
  assert.equal(await logOf(xce, last!.id), 'é\\\n');
  assert.deepEqual([nowhere.state, nowhere.reason], ['failed', 'launch-failed']);
  assert.deepEqual([retried.state, retried.exitCode, flaky.runs()], ['failed', 3, 2]);
  for (const [index, { id }] of seeded.entries()) {
    assert.equal(await logOf(xce, id), `${seeds[index]} 2000\n`);
    assert.deepEqual((await xce.getJob(id)).env, { ...shared, SEED: seeds[index] });
  }
}

async function assertSound(cluster: ProcessCluster, level: number) {
  await cluster.converged();
  for (const name of cluster.controllers) {
    const status = await cluster.status(name);
    assert.deepEqual([status.fenced, status.warnings], [null, []], name);
    if (cluster.launchers[name] !== old) assert.equal(status.level, level, name);
  }
  for (const name of [...cluster.controllers, ...cluster.workers]) {
    const complaints = cluster.logLines(name).filter((line) => line.level === 'error' || line.level >= 50);
    assert.deepEqual(complaints, [], name);
  }
}

async function assertOpenedClean(cluster: ProcessCluster, name: string) {
  const { recovery } = await eventually('a verdict', async () => {
    const status = await cluster.status(name);
    return status.recovery.state === null ? undefined : status;
  });
  assert.deepEqual(recovery, { log: 'CLEAN', state: 'CLEAN' });
}

async function refusal(cluster: ProcessCluster, ...args: string[]) {
  const { code, stdout, stderr } = await cluster.xce(args);
  assert.ok(code !== 0 && stdout === '', stdout);
  return stderr;
}

suite('beside release 1.0.0', (test) => {
  test('a mixed cluster stays at level 1 and agrees, whichever release leads or sends a snapshot', async (context) => {
    const cluster = await startWithOld(context, ['c2', 'w2'], { workers: 2 });
    const xce = await cluster.client();
    for (const [leader, absent] of [
      ['c1', 'c2'],
      ['c2', 'c1'],
    ] as const) {
      await cluster.lead(leader);
      await work(cluster, xce);
      await assertSound(cluster, 1);
      await cluster.terminate(absent);
      await work(cluster, xce);
      for (let count = 0; count < snapshotEvery; count++) await xce.submit({ command: ['true'], hold: true });
      cluster.start(absent);
      await cluster.process(absent).printed(installed);
      await assertSound(cluster, 1);
    }
    await cluster.lead('c1');
    await work(cluster, xce);
    await assertSound(cluster, 1);
  });

  test('what needs level 2 is refused with the way there, whichever release leads', async (context) => {
    const cluster = await startWithOld(context, ['c1']);
    for (const leader of ['c2', 'c1']) {
      await cluster.lead(leader);
      for (const entrance of ['c1', 'c3']) {
        const via = ['--controllers', cluster.address(entrance)];
        const tooOld = await refusal(cluster, 'cluster', 'upgrade', ...via);
        assert.match(tooOld, /c1 is too old/);
        assert.doesNotMatch(tooOld, /c2|c3/);
        const tooNew = await refusal(cluster, 'workers', 'drain', 'w1', '--reason', 'fan', ...via);
        assert.match(tooNew, /xce cluster upgrade/);
      }
    }
    assert.doesNotMatch(await cluster.output('workers', 'list'), /draining/);
    await assertSound(cluster, 1);

    await cluster.terminate('c3');
    for (const leader of ['c2', 'c1']) {
      await cluster.lead(leader);
      assert.match(
        await refusal(cluster, 'cluster', 'upgrade'),
        /c1 is too old.*c3 (is not connected|cannot be reached)/,
      );
    }
  });

  test('controllers and a worker go forward and back again before the upgrade, under a running job', async (context) => {
    const everyone = ['c1', 'c2', 'c3', 'w1'];
    const cluster = await startWithOld(context, everyone);
    const xce = await cluster.client();
    for (const launcher of [current, old]) {
      const job = gatedJob(cluster.folder, randomUUID());
      const { id } = await xce.submit({ command: job.command });
      await job.started();
      for (const name of cluster.controllers) await restart(cluster, name, launcher);
      for (const name of cluster.controllers) await assertOpenedClean(cluster, name);
      if (launcher === old) {
        // It cannot follow a keeper's job, and must not report that as lost.
        await cluster.terminate('w1');
        assert.match((await cluster.startWith(cluster.commandLine('w1'), old).ended).stderr, /has format version 2/);
      }
      await restart(cluster, 'w1', current);
      job.finish();
      assert.deepEqual([(await xce.wait(id)).state, job.runs().length], ['done', 1]);
      await eventually('the worker to be drained', () => readdirSync(`${cluster.dataDir('w1')}/run`).length === 0);
      await restart(cluster, 'w1', launcher);
      await work(cluster, xce);
      await work(cluster, xce);
      for (const name of cluster.controllers) await cluster.process(name).printed(/wrote a snapshot/);
      await assertSound(cluster, 1);
    }
  });

  test('after the upgrade old workers and clients go on, and old controllers stay out', async (context) => {
    const cluster = await startWithOld(context, ['c3', 'w1']);
    const xce = await cluster.client();
    await work(cluster, xce);
    await restart(cluster, 'c3', current);
    await assertSound(cluster, 1);
    for (let times = 0; times < 2; times++) assert.match(await cluster.output('cluster', 'upgrade'), /at level 2/);
    await work(cluster, xce);
    await assertSound(cluster, 2);
    assert.match(await cluster.output('workers', 'drain', 'w1', '--reason', 'a noisy fan'), /draining.*a noisy fan/);

    const oldClient = await releasedLibrary().connect({ controllers: cluster.addresses, token: cluster.token });
    context.defer(() => oldClient.close());
    await oldClient.resumeWorker('w1');
    await work(cluster, oldClient);
    await useCommand(cluster, old);

    cluster.launchers.c4 = old;
    cluster.startAs('c4', cluster.joinCommandLine('c4', 'c1'));
    await cluster.process('c4').printed(/listening/);
    assert.match(await refusal(cluster, 'cluster', 'add', `c4=${cluster.address('c4')}`), /c4 knows only level 1/);
    assert.equal((await xce.status()).members.length, 3);
  });

  test('a controller that goes back after the upgrade does no harm, and recovers on this release', async (context) => {
    const cluster = await startWithOld(context, []);
    const xce = await cluster.client();
    await assertSound(cluster, 2);
    await cluster.lead('c1');
    // What 1.0.0 does depends on what it finds, so that must not be left to how many entries `work` happens to take.
    for (const finds of ['only a log', 'a snapshot', 'nothing']) {
      if (finds === 'a snapshot') {
        for (let count = 0; count < snapshotEvery; count++) await xce.submit({ command: ['true'], hold: true });
        await cluster.process('c3').printed(/wrote a snapshot/);
      }
      await cluster.converged();
      await cluster.terminate('c3');
      if (finds === 'nothing') rmSync(cluster.dataDir('c3'), { recursive: true });
      cluster.launchers.c3 = old;
      cluster.start('c3');
      if (finds === 'only a log') await cluster.process('c3').printed(/is fenced.*unknown to this version/);
      else if (finds === 'nothing')
        await eventually('a warning', async () => /c3 runs a release/.test(`${(await cluster.status('c1')).warnings}`));
      else {
        await eventually('1.0.0 to exit', () => cluster.process('c3').code !== undefined);
        assert.match(cluster.process('c3').stderr, /upgrade xce/);
      }
      await work(cluster, xce);
      if (finds !== 'a snapshot') assert.equal((await cluster.status('c3')).ready, false);
      await cluster.converged(['c1', 'c2']);
      await restart(cluster, 'c3', current);
      await cluster.converged();
      await eventually('three voters', async () => (await cluster.status('c1')).members.every(({ voter }) => voter));
    }
    for (const name of ['c1', 'c2']) assert.doesNotMatch(cluster.process(name).stdout, /is fenced/);
  });

  test('this client, command and worker serve a cluster of 1.0.0', async (context) => {
    const cluster = await startWithOld(context, ['c1'], { size: 1 });
    const xce = await cluster.client();
    await work(cluster, xce);
    await useCommand(cluster, current);
    assert.equal((await xce.status()).level, 1);
    assert.match(await cluster.output('status'), /^level +1$/m);
    assert.match(await refusal(cluster, 'cluster', 'upgrade'), /c1 is too old/);
    const [worker] = (await xce.listWorkers()).workers;
    assert.deepEqual([worker!.fault, worker!.drainReason, worker!.knownLevel], [null, null, null]);
  });

  test('xce dev raises the level of data that 1.0.0 left', async (context) => {
    const sandbox = new Sandbox(context);
    const commandLine = ['dev', '--data', 'mine', '--port', `${await reservePorts()}`];
    const before = sandbox.startWith(commandLine, old);
    await before.printed(/is ready/);
    assert.equal((await sandbox.xce(['submit', '--follow', '--quiet', '--', 'echo', 'kept'])).stdout, 'kept\n');
    await before.end('SIGINT');

    const after = sandbox.startXce(commandLine);
    context.defer(() => after.end('SIGINT'));
    await after.printed(/is ready/);
    assert.match((await sandbox.xce(['status'])).stdout, /^level +2$/m);
    assert.equal((await sandbox.xce(['logs', '1'])).stdout, 'kept\n');
  });
});

async function useCommand(cluster: ProcessCluster, launcher: Launcher) {
  const run = async (...args: string[]) => {
    const { code, stdout, stderr } = await cluster.startWith(args, launcher).ended;
    assert.equal(code, 0, `${args.join(' ')}: ${stderr}`);
    assert.doesNotMatch(stdout, /undefined|NaN/);
    return stdout;
  };
  assert.equal(await run('submit', '--follow', '--quiet', '--', 'echo', 'ran'), 'ran\n');
  assert.match(await run('status'), /^ready +yes$/m);
  assert.match(await run('jobs'), /done/);
  assert.match(await run('show', '1'), /^state/m);
  assert.match(await run('usage'), /admin/);
  assert.match(await run('workers', 'drain', 'w1'), /draining/);
  assert.match(await run('workers', 'resume', 'w1'), /^w1 +active /m);
}
