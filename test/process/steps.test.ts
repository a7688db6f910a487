import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { constants, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Client } from '../../src/client/index.js';
import { builtExecutable } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import type { ProcessCluster } from '../support/process-cluster.js';
import { awaitFile, isRunning, pidIn, shell } from '../worker/processes.js';
import { clusterSuite } from './cluster-suite.js';

const xce = () => `${process.execPath} ${builtExecutable()}`;
const sortedLines = (text: string) => text.trimEnd().split('\n').sort();
const newest = async (client: Client) => (await client.listJobs({ order: 'newest', limit: 1 })).jobs[0]!;
const running = (client: Client, id: string) =>
  eventually(`job ${id} to run`, async () => (await client.getJob(id)).state === 'running');

async function submit(cluster: ProcessCluster, flags: string, text: string) {
  return (await cluster.output('submit', '-q', ...flags.split(' '), '--', ...shell(text))).trim();
}

/** The leader is killed and started again, and so is a worker. */
async function upset(cluster: ProcessCluster, worker: string) {
  const leader = await cluster.leader();
  await cluster.kill(leader, worker);
  cluster.start(leader, worker);
}

clusterSuite('steps', { workers: 2 }, (test) => {
  test('ranks run on every worker, in whole lines, and the highest code is the result', async (cluster) => {
    const text =
      'read word; printf "$word $XCE_RANK "; sleep 0.1; echo "$XCE_LOCAL_RANK $XCE_NODE_RANK"; exit $XCE_RANK';
    const run = cluster.startXce(['run', '--nodes', '2', '--ranks-per-node', '2', '--', ...shell(text)]);
    run.child.stdin.end('hi\n');
    const { code, stdout, stderr } = await run.ended;
    assert.deepEqual([code, sortedLines(stdout)], [3, ['hi 0 0 0', 'hi 1 1 0', 'hi 2 0 1', 'hi 3 1 1']], stderr);
    const job = await newest(await cluster.client());
    assert.deepEqual([job.state, job.exitCode], ['failed', 3]);
  });

  test("a gang's command runs once, and starts several steps at once in its job", async (cluster) => {
    const steps = `${xce()} run -- sh -c '${awaitFile('met')}; echo a $XCE_RANK' &
      ${xce()} run --nodes 1 --tag-output -- sh -c 'touch met; echo b $OWN'; wait`;
    const id = await submit(cluster, '--nodes 2', `echo $XCE_NODES; export OWN=exported; ${steps}`);
    const job = await (await cluster.client()).wait(id);
    const lines = sortedLines(await cluster.output('logs', id));
    assert.deepEqual([job.state, lines], ['done', ['0: b exported', 'a 0', 'a 1', job.workers.join()]]);
  });

  test("only a job's owner or an admin may start a step, and a mistake is refused in words", async (cluster) => {
    const admin = await cluster.client();
    const [kim, lee] = await Promise.all(['kim', 'lee'].map((owner) => admin.createToken({ owner, role: 'user' })));
    const { id } = await admin.submit({ command: ['sleep', '600'], cwd: cluster.folder, env: { OWN: 'its own' } });
    await running(admin, id);
    assert.equal(await cluster.output('run', '--job', id, '--', 'printenv', 'OWN'), 'its own\n');
    const refused = await cluster.xce(['run', '--job', id, '--', 'touch', 'intruded'], { XCE_TOKEN: kim!.token });
    assert.deepEqual([refused.code, /belongs to admin/.test(refused.stderr)], [125, true], refused.stderr);
    const call = { id, attempt: 1, worker: (await admin.getJob(id)).worker!, step: 1, taken: 0 };
    await assert.rejects((await cluster.client({ token: lee!.token })).call('callStep', call), { code: 'forbidden' });

    const mistakes: [string[], number, RegExp][] = [
      [['--nodes', '2', '--', 'true'], 2, /needs 2 of the workers/],
      [['--cpus', '2', '--', 'true'], 2, /--cpus describes a new job/],
      [['--', 'no-such-program'], 125, /rank 0 on w\d: cannot run no-such-program/],
    ];
    for (const [args, expected, pattern] of mistakes) {
      const { code, stderr } = await cluster.xce(['run', '--job', id, ...args]);
      assert.deepEqual([code, pattern.test(stderr)], [expected, true], stderr);
    }
    await admin.cancel(id);
    assert.ok(!existsSync(join(cluster.folder, 'intruded')));
  });

  test('output that cannot be written is an error, and a shared pipe still blocks for other programs', async (cluster) => {
    const full = await cluster.spawn(shell(`${xce()} run -- echo hi > /dev/full`)).ended;
    assert.deepEqual([full.code, /cannot write the output: ENOSPC/.test(full.stderr)], [125, true], full.stderr);
    const beside = `${xce()} run -- sh -c 'touch begun; ${awaitFile('seen')}' & ${awaitFile('begun')}`;
    const { stdout } = await cluster.spawn(shell(`(${beside}; cat /proc/self/fdinfo/1; touch seen; wait) | cat`)).ended;
    assert.equal(parseInt(/flags:\s*(\d+)/.exec(stdout)![1]!, 8) & constants.O_NONBLOCK, 0);
  });

  test('Ctrl-C stops a step, and cancels a job that still waits', async (cluster) => {
    const client = await cluster.client();
    const run = cluster.startXce(['run', '--', ...shell('echo up; exec sleep 600')]);
    await run.printed(/up/);
    assert.equal((await run.end('SIGINT')).code, 130);
    const waiting = cluster.startXce(['run', '--begin', 'now+1h', '--', 'true']);
    await waiting.printed(/pending/);
    assert.equal((await waiting.end('SIGINT')).code, 130);
    assert.equal((await newest(client)).state, 'cancelled');
  });

  test('no byte is lost or repeated in either direction when the leader and the worker die', async (cluster) => {
    const client = await cluster.client();
    const { id } = await client.submit({ command: ['sleep', '600'], cwd: cluster.folder, on: ['w1'] });
    await running(client, id);
    const [sent, received] = [createHash('sha256'), createHash('sha256')];
    let [isUpset, receivedBytes] = [false, 0];
    async function* input() {
      for (let chunksAfter = 0; chunksAfter < 50; chunksAfter += Number(isUpset)) {
        const chunk = randomBytes(50_000);
        sent.update(chunk);
        yield chunk;
      }
    }
    const step = await client.run(id, {
      command: shell('echo >> starts; cat'),
      input: input(),
      onOutput: (bytes) => (received.update(bytes), (receivedBytes += bytes.length)),
    });
    await eventually('the bytes to flow', () => receivedBytes > 1e6);
    await upset(cluster, 'w1');
    isUpset = true;
    assert.deepEqual(await step.ended, [{ rank: 0, worker: 'w1', exitCode: 0, signal: null }]);
    assert.equal(received.digest('hex'), sent.digest('hex'));
    assert.equal(readFileSync(join(cluster.folder, 'starts'), 'utf8'), '\n');
    await client.cancel(id);
  });

  test('a terminal stays open through the death of the leader', async (cluster) => {
    await cluster.ready();
    const run = cluster.startXce(['run', '--pty', '--on', 'w2', '--', 'bash', '--norc']);
    run.child.stdin.write('kept=$((6*7)); tty\n');
    await run.printed(/\/dev\/pts\/\d+/);
    await upset(cluster, 'w2');
    run.child.stdin.write('echo kept $kept; exit 4\n');
    const { code, stdout } = await run.ended;
    assert.deepEqual([code, stdout.match(/kept 42\r\n/g)?.length], [4, 1], stdout);
  });

  test('a job hears a signal, saves in its grace when it is requeued, and goes on under its id', async (cluster) => {
    const client = await cluster.client();
    const text = `[ -e saved ] && exit 0; trap 'touch heard' USR1; trap '${awaitFile('leave')}; touch saved; exit 1' TERM
      echo $$ > saver; ${awaitFile('never')}`;
    const id = await submit(cluster, '--grace 10m', text);
    await pidIn(join(cluster.folder, 'saver'));
    await running(client, id);
    await cluster.output('signal', id, 'USR1');
    await eventually('the signal', () => existsSync(join(cluster.folder, 'heard')));
    await cluster.output('requeue', id);
    const stopping = await client.getJob(id);
    assert.deepEqual([stopping.state, stopping.stopping !== null], ['running', true]);
    writeFileSync(join(cluster.folder, 'leave'), '');
    const job = await client.wait(id);
    assert.deepEqual([job.state, job.attempt], ['done', 2]);
  });

  test('a job can depend on one task, while the rest of its array runs', async (cluster) => {
    const client = await cluster.client();
    const array = await submit(cluster, '--array 1-2', awaitFile('task$XCE_TASK_INDEX'));
    const id = await submit(cluster, `--after-ok ${array}_2`, 'test -e task2');
    assert.equal((await client.getJob(id)).reason, 'dependency');
    writeFileSync(join(cluster.folder, 'task2'), '');
    assert.deepEqual([(await client.wait(id)).state, (await client.getJob(array)).state], ['done', 'running']);
    await client.cancel(array);
  });

  test('a time limit ends an attached job, which says so', async (cluster) => {
    const { code, stderr } = await cluster.xce(['run', '--time-limit', '1s', '--', 'sleep', '600']);
    assert.notEqual(code, 0);
    assert.match(stderr, /time-limit/);
  });
});

clusterSuite('a gang', { size: 1, workers: 2, controllerFlags: ['--worker-grace', '5s'] }, (test) => {
  test("needs no controller for the bytes of ranks on their caller's own worker", async (cluster) => {
    const caller = `(${awaitFile('down')}; seq 500000) | ${xce()} run --nodes 1 -- sh -c 'echo $$ > echoer; cat' > echoed`;
    const id = await submit(cluster, '--nodes 2', `${caller}; echo $? > code`);
    await pidIn(`${cluster.folder}/echoer`);
    await cluster.kill('c1');
    writeFileSync(`${cluster.folder}/down`, '');
    await eventually('the step to end', () => readFileSync(`${cluster.folder}/code`, 'utf8') === '0\n');
    const numbers = Array.from({ length: 500_000 }, (_, index) => `${index + 1}\n`).join('');
    assert.ok(readFileSync(`${cluster.folder}/echoed`, 'utf8') === numbers);
    cluster.start('c1');
    await cluster.ready();
    assert.equal((await (await cluster.client()).wait(id)).state, 'done');
  });

  test('that loses a worker is stopped on the other, and ends once with that cause', async (cluster) => {
    const client = await cluster.client();
    const run = cluster.startXce(['run', '--nodes', '2', '--', ...shell('echo $$ > rank$XCE_RANK; exec sleep 600')]);
    const [first, second] = [await pidIn(`${cluster.folder}/rank0`), await pidIn(`${cluster.folder}/rank1`)];
    const { id, workers } = await newest(client);
    await cluster.kill(workers[1]!);
    const { code, stderr } = await run.ended;
    assert.deepEqual([code !== 0, /worker-lost/.test(stderr), isRunning(first)], [true, true, false], stderr);
    const job = await client.getJob(id);
    assert.deepEqual([job.state, job.reason, job.attempt], ['failed', 'worker-lost', 1]);
    cluster.start(workers[1]!);
    await eventually('the rank on the worker that has come back to end', () => !isRunning(second));
  });
});
