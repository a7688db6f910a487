import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../support/eventually.js';
import { ProcessCluster, Sandbox } from '../support/process-cluster.js';
import { releasedExecutable } from '../support/released.js';
import { suite } from '../support/suite.js';
import { tally } from '../support/tally.js';
import { awaitFile, hold, isRunning, keeperOf, pidIn, shell } from '../worker/processes.js';

const mebibyte = 2 ** 20;
const peakOf = (pid: number) => 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]);

/** A FUSE mount whose server never answers, in a mount namespace that only the returned wrapper leads to. */
async function hungMount(sandbox: Sandbox, folder: string) {
  mkdirSync(folder);
  const mount = 'mount -i -n -c -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung "$0"';
  const script = `exec 9<>/dev/fuse && ${mount} && echo mounted && exec cat`;
  const holder = sandbox.spawn(['unshare', '--mount', '--propagation', 'private', 'sh', '-c', script, folder]);
  await holder.printed(/^mounted$/m);
  return { wrapper: ['nsenter', `--target=${holder.child.pid}`, '--mount'] };
}

suite('the keeper', (test) => {
  test('each tiny task runs exactly once while its worker is killed again and again', async (context) => {
    const cluster = await ProcessCluster.start(context, { workerFlags: ['--cpus', '16'] });
    const xce = await cluster.client();
    const tasks = tally(cluster.folder, 'tasks');
    const { id } = await xce.submit({ command: tasks.command, array: { range: '1-4500' } });
    for (let kills = 1; kills <= 12; kills++) {
      await eventually('more tasks to run', () => tasks.runs() >= kills * 300);
      await sleep(kills);
      await cluster.kill('w1');
      cluster.start('w1');
    }
    const { state, tasks: counts } = await xce.wait(id);
    assert.deepEqual([state, counts!.done], ['done', 4500]);
    tasks.assertEachRanOnce(4500);
  });

  test('takes over the running jobs of release 1.0.0, with their limits and their detached processes', async (context) => {
    const old = { executable: releasedExecutable() };
    const cluster = await ProcessCluster.start(context, { size: 1, launchers: { w1: old } });
    const { folder: cwd } = cluster;
    const xce = await cluster.client();
    const submit = async (name: string, text: string, spec = {}) => {
      const { id } = await xce.submit({ command: shell(`echo $$ > ${name}; ${text}`), cwd, ...spec });
      return { id, pid: await pidIn(`${cwd}/${name}`) };
    };
    const plain = await submit('plain', `setsid sleep 600 & echo $! > rank; ${awaitFile('go')}; echo bye; exit 5`);
    const unseen = await submit('unseen', `${awaitFile('early')}; exit 6`);
    const greedy = await submit('greedy', `${awaitFile('grow')}; ${hold(40)}; sleep 600; :`, {
      memoryBytes: 16 * mebibyte,
    });
    const timed = await submit('timed', 'sleep 600', { timeLimitMs: 3_600_000 });
    const rank = await pidIn(`${cwd}/rank`);
    const tooNew = await xce.submit({ script: 'echo $1', args: ['new'], cwd });
    assert.match((await xce.getJob(tooNew.id)).message!, /knows level 2/);

    await cluster.kill('w1');
    writeFileSync(`${cwd}/early`, '');
    await eventually('a job to end unseen', () => !isRunning(unseen.pid));
    cluster.launchers.w1 = {};
    cluster.start('w1');
    assert.equal((await xce.wait(unseen.id)).exitCode, 6);
    assert.equal((await xce.wait(tooNew.id)).state, 'done');
    await xce.update(timed.id, { timeLimitMs: 1 });
    assert.equal((await xce.wait(timed.id)).reason, 'time-limit');

    // Their shells need no keeper, so they outlast one.
    process.kill(await keeperOf(cluster.dataDir('w1')), 'SIGKILL');
    await xce.wait((await xce.submit({ command: ['sleep', '0.3'] })).id);
    for (const name of ['grow', 'go']) writeFileSync(`${cwd}/${name}`, '');
    assert.equal((await xce.wait(greedy.id)).reason, 'memory-limit');
    const { exitCode, attempt } = await xce.wait(plain.id);
    assert.deepEqual([exitCode, attempt, isRunning(rank)], [5, 1, false]);
    assert.equal((await cluster.xce(['logs', plain.id])).stdout, 'bye\n');
  });

  test('a hung mount holds up only the jobs that need it, and those can be cancelled', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1, workerFlags: ['--cpus', '128'] });
    const hung = `${cluster.folder}/hung`;
    cluster.launchers.w1 = await hungMount(cluster, hung);
    await cluster.startAll();
    const xce = await cluster.client();
    const ran = `${cluster.folder}/ran`;
    const stuck = await Promise.all(
      [
        { command: ['touch', ran], cwd: hung, array: { range: '1-100' } },
        { command: ['touch', ran], output: `${hung}/log` },
        { command: [`${hung}/program`] },
        { command: ['touch', ran], env: { PATH: `${hung}:/usr/bin` } },
        { command: ['stat', hung] },
      ].map((spec) => xce.submit(spec)),
    );
    await eventually('them all to be assigned', async () => (await xce.listWorkers()).workers[0]!.running === 104);

    const tasks = tally(cluster.folder, 'tasks');
    const healthy = await xce.submit({
      command: tasks.command,
      array: { range: '1-50' },
      output: `${cluster.folder}/{id}`,
    });
    assert.equal((await xce.wait(healthy.id)).state, 'done');
    const timed = await xce.submit({ command: ['stat', hung], timeLimitMs: 200 });
    assert.equal((await xce.wait(timed.id)).reason, 'time-limit');
    for (const { id } of stuck) await xce.cancel(id);
    await eventually('the worker to be free', async () => (await xce.listWorkers()).workers[0]!.running === 0);
    assert.deepEqual([existsSync(ran), (await xce.listWorkers()).workers[0]!.fault], [false, null]);
    assert.deepEqual(cluster.process('w1').stdout.match(/joined the leader|keeper has died/g), ['joined the leader']);
  });

  test('gigabytes of output cost bounded memory, and none of it is lost', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const xce = await cluster.client();
    const bytes = 2048 * mebibyte;
    const { id } = await xce.submit({ command: ['head', '-c', `${bytes}`, '/dev/zero'] });
    assert.equal((await xce.wait(id)).state, 'done');
    assert.equal(statSync(`${cluster.dataDir('w1')}/output/${id}.1.log`).size, bytes);
    for (const pid of [await keeperOf(cluster.dataDir('w1')), cluster.process('w1').child.pid!])
      assert.ok(peakOf(pid) < 200 * mebibyte, `${peakOf(pid)}`);
  });

  test('a Python script imports its neighbour, even from a folder that its account cannot write in', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const { folder } = cluster;
    const { token } = await (await cluster.client()).createToken({ owner: 'daemon', role: 'user' });
    await cluster.spawn(['chmod', '755', folder]).ended;
    writeFileSync(`${folder}/helper.py`, 'word = "found"');
    const script =
      'import helper, json, os, sys\nprint(helper.word, sys.argv[1], list(json.load(open(os.environ["XCE_LOGIN"]))))';
    writeFileSync(`${folder}/train.py`, `#!/usr/bin/env python3\n${script}`);
    for (const XCE_TOKEN of [cluster.token, token]) {
      const { stdout, stderr } = await cluster.xce(['submit', '-fq', 'train.py', '7'], { XCE_TOKEN });
      assert.equal(stdout, "found 7 ['version', 'controllers', 'token']\n", stderr);
    }
  });
});
