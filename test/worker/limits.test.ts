import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { cpuQuota } from '../../src/worker/system/cgroup.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { awaitFile, hold, isRunning, pidIn, shell } from './processes.js';
import { workerBench } from './scripted-leader.js';

const mebibyte = 2 ** 20;
const day = 86_400_000;
const timeLimit = (id: number, timeLimitMs: number | null) =>
  ({ type: 'timeLimit', id: `${id}`, attempt: 1, timeLimitMs }) as const;

suite('worker limits', (test) => {
  test('offers what it is given, or else what it detects', async (context) => {
    const { join, start } = workerBench(context);
    assert.throws(() => start({ cpus: 0 }), /cannot offer that: .*cpus/);
    const detected = await join();
    const { cpus, memoryBytes, ...rest } = detected.leader.hello.capacity;
    assert.deepEqual(rest, { gpus: 0, resources: {} });
    assert.ok(cpus >= 1 && cpus <= availableParallelism());
    assert.ok(memoryBytes! > 64 * mebibyte && memoryBytes! <= totalmem());
    await detected.daemon.stop();
    const given = { cpus: 96, memoryBytes: 2 ** 40, gpus: 4, resources: { licence: 2 } };
    assert.deepEqual((await join(given)).leader.hello.capacity, given);
  });

  test('the tightest CPU quota of a cgroup and those above it counts', (context) => {
    const mount = temporaryFolder(context);
    const quotas = { a: '350000 100000', 'a/b': 'max 100000', 'a/b/c': '800000 100000', d: '20000 100000' };
    for (const [group, quota] of Object.entries(quotas)) {
      mkdirSync(`${mount}/${group}`);
      writeFileSync(`${mount}/${group}/cpu.max`, `${quota}\n`);
    }
    assert.deepEqual(
      ['/', '/a/b/c', '/d'].map((group) => cpuQuota(mount, group)),
      [Infinity, 3, 1],
    );
  });

  test('a job is told its task and its GPUs, whatever it inherits', async (context) => {
    const { leader } = await workerBench(context).join({ gpus: 4 });
    const command = shell(
      'echo "$XCE_JOB_ID|$XCE_ATTEMPT|${XCE_TASK_INDEX-none}|${XCE_TASK_LINE-none}|${CUDA_VISIBLE_DEVICES-none}"',
    );
    const env = { CUDA_VISIBLE_DEVICES: '0', XCE_JOB_ID: '9' };
    leader.launch('12_0', { command, env, taskIndex: 0, taskLine: ' a  "$b" `c`', gpus: [1, 3] });
    leader.launch(13, { command, env, gpus: [] });
    for (const id of ['12_0', 13]) await leader.end(id);
    assert.equal(await leader.output('12_0'), '12_0|1|0| a  "$b" `c`|1,3\n');
    assert.equal(await leader.output(13), '13|1|none|none|\n');
  });

  test("a job's GPUs are among those that the worker was given", async (context) => {
    const { join, start } = workerBench(context);
    process.env.CUDA_VISIBLE_DEVICES = '2,3,GPU-8a';
    context.defer(() => delete process.env.CUDA_VISIBLE_DEVICES);
    assert.throws(() => start({ gpus: 4 }), /cannot offer 4 GPUs with CUDA_VISIBLE_DEVICES=2,3,GPU-8a/);
    const { leader } = await join({ gpus: 3 });
    leader.launch(1, { command: ['printenv', 'CUDA_VISIBLE_DEVICES'], gpus: [0, 2] });
    await leader.end(1);
    assert.equal(await leader.output(1), '2,GPU-8a\n');
  });

  test('jobs are pinned to CPUs of their own, unless the worker offers more than it has', async (context) => {
    const cpus = availableParallelism();
    const allowed = async (offered: number) => {
      const { join, folder } = workerBench(context);
      const { leader } = await join({ cpus: offered });
      const ids = [1, 2].slice(0, cpus);
      const command = shell(`grep Cpus_allowed_list /proc/self/status; ${awaitFile('never')}`);
      for (const id of ids) leader.launch(id, { command, cwd: folder, cpus: 1 });
      return Promise.all(ids.map((id) => eventually('its CPUs', () => leader.output(id))));
    };
    const pinned = await allowed(cpus);
    assert.ok(new Set(pinned).size === pinned.length && pinned.every((line) => /:\t\d+\n/.test(line)), `${pinned}`);
    for (const line of await allowed(cpus + 1)) assert.ok(readFileSync('/proc/self/status', 'utf8').includes(line));
  });

  test('a time limit sends TERM and then KILL, can be changed, and does not overflow', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 700 });
    const waits = shell(awaitFile('go'));
    leader.launch(1, { command: ['sleep', '600'], timeLimitMs: 1 });
    leader.launch(2, { command: shell(`trap '' TERM; echo $$ > deaf; sleep 600`), cwd: folder, timeLimitMs: day });
    leader.launch(3, { command: shell(`trap 'exit 0' TERM; echo $$ > polite; sleep 600 & wait`), cwd: folder });
    leader.launch(4, { command: waits, cwd: folder, timeLimitMs: 30 * day });
    leader.launch(5, { command: waits, cwd: folder, timeLimitMs: 300 });
    leader.send(timeLimit(5, null));
    leader.send(timeLimit(99, 1));
    leader.launch(6, { command: shell(`trap '' TERM; echo $$ > cancelled; sleep 600`), cwd: folder });
    for (const name of ['deaf', 'polite', 'cancelled']) await pidIn(`${folder}/${name}`);
    leader.kill(6);
    for (const id of [2, 3, 6]) leader.send(timeLimit(id, 1));

    const outcome = async (id: number) => {
      const { exitCode, signal, exceeded } = await leader.end(id);
      return [signal ?? exitCode, exceeded];
    };
    assert.deepEqual(await outcome(1), ['SIGTERM', 'time-limit']);
    assert.deepEqual(await outcome(2), ['SIGKILL', 'time-limit']);
    assert.deepEqual(await outcome(3), [0, 'time-limit']);
    assert.deepEqual(await outcome(6), ['SIGKILL', undefined]);
    writeFileSync(`${folder}/go`, '');
    for (const id of [4, 5]) assert.deepEqual(await outcome(id), [0, undefined]);
  });

  test('limits hold while the worker is down', async (context) => {
    const { join, folder } = workerBench(context);
    const first = await join({ killGraceMs: 500 });
    const launch = (id: number, text: string, limits: object) =>
      first.leader.launch(id, { command: shell(`${text}; echo $$ > pid${id}; sleep 600`), cwd: folder, ...limits });
    first.leader.appliesReports = false;
    launch(1, ':', { timeLimitMs: day });
    launch(2, `trap '' TERM`, {});
    launch(3, `(${awaitFile('grow')}; ${hold(30)}; sleep 600; :) & :`, { memoryBytes: 16 * mebibyte });
    const pids = await Promise.all([1, 2, 3].map((id) => pidIn(`${folder}/pid${id}`)));
    for (const id of [1, 2]) first.leader.send(timeLimit(id, 2000));
    await first.leader.read(1);
    await first.daemon.stop();

    writeFileSync(`${folder}/grow`, '');
    await eventually('all of them to be ended', () => !pids.some(isRunning));
    const { leader } = await join();
    const ends = await Promise.all([1, 2, 3].map((id) => leader.end(id)));
    assert.deepEqual(
      ends.map(({ signal, exceeded }) => `${signal} ${exceeded}`),
      ['SIGTERM time-limit', 'SIGKILL time-limit', 'SIGKILL memory-limit'],
    );
  });

  test('processes that form groups of their own, as under timeout, escape no cancel, limit or end', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 500, usageEveryMs: 50 });
    const apart = (id: number, text: string) => [
      ...['timeout', '60'],
      ...shell(`echo $$ > pid${id}; ${text}; ${awaitFile('never')}`),
    ];
    leader.launch(1, { command: apart(1, ':'), cwd: folder });
    leader.launch(2, { command: apart(2, `trap '' TERM; echo $$ > deaf`), cwd: folder });
    leader.launch(3, { command: apart(3, hold(10)), cwd: folder, memoryBytes: 8 * mebibyte });
    leader.launch(4, { command: [...shell(`"$@" & ${awaitFile('go')}`), 'sh', ...apart(4, ':')], cwd: folder });
    const pids = await Promise.all(['pid1', 'deaf', 'pid3', 'pid4'].map((name) => pidIn(`${folder}/${name}`)));
    leader.kill(1);
    leader.send(timeLimit(2, 1));
    await eventually('job 4 to be sampled', () =>
      leader.facts.some((fact) => fact.type === 'jobUsage' && fact.id === '4' && fact.usage.maxRssBytes > 0),
    );
    writeFileSync(`${folder}/go`, '');
    const ends = await Promise.all([1, 2, 3, 4].map((id) => leader.end(id)));
    assert.deepEqual(
      ends.map(({ signal, exitCode, exceeded }) => `${signal ?? exitCode} ${exceeded}`),
      ['SIGTERM undefined', 'SIGKILL time-limit', 'SIGKILL memory-limit', '0 undefined'],
    );
    await eventually('all of them to end', () => !pids.some(isRunning));
  });

  test('memory is limited for the whole group, and a page that its processes share counts once', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ usageEveryMs: 50 });
    const memoryBytes = 48 * mebibyte;
    const eightTimes = (text: string) => `for n in 1 2 3 4 5 6 7 8; do (${text}; :) & done; wait`;
    const sharing = `${hold(10)}; ${eightTimes('echo >> forks; sleep 600')}`;
    leader.launch(1, { command: shell(sharing), cwd: folder, memoryBytes });
    await eventually('all its forks', () => statSync(`${folder}/forks`).size === 8);
    const apart = `trap '' TERM; ${eightTimes(`${hold(10)}; sleep 600`)}`;
    leader.launch(2, { command: shell(apart), cwd: folder, memoryBytes });
    const { signal, exceeded, usage } = await leader.end(2);
    assert.deepEqual([signal, exceeded, usage.maxRssBytes > memoryBytes], ['SIGKILL', 'memory-limit', true]);
    leader.kill(1);
    const spared = await leader.end(1);
    assert.deepEqual([spared.signal, spared.exceeded], ['SIGTERM', undefined]);
    const peak = spared.usage.maxRssBytes;
    assert.ok(peak > 10 * mebibyte && peak < memoryBytes, `${peak}`);
  });
});
