import assert from 'node:assert/strict';
import { execFileSync, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import { Memory } from '../../src/worker/core/record.js';
import { killJobs } from '../../src/worker/kill-jobs.js';
import { decodeJournal, encodeLine } from '../../src/worker/system/journal-format.js';
import { Journal } from '../../src/worker/system/journal.js';
import { identify } from '../../src/worker/system/proc.js';
import { readStatus } from '../../src/worker/system/run.js';
import { identityLine, statusHeader } from '../../src/worker/system/supervisor.js';
import { eventually } from '../support/eventually.js';
import { suite, type TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { awaitFile, isRunning, pidIn, shell } from './processes.js';
import { Leader, workerBench } from './scripted-leader.js';

async function forkWorker(context: TestContext, dataDir: string) {
  const child = fork(new URL('child-worker.ts', import.meta.url), [dataDir], { execArgv: ['--import', 'tsx'] });
  context.defer(() => child.kill('SIGKILL'));
  const leader = new Leader('parent', (text) => child.send(text));
  child.on('message', (text) => leader.receive(`${text}`));
  await eventually('a hello', () => leader.hello);
  return { child, leader: leader.welcome() };
}

suite('worker restart', (test) => {
  test('after kill -9 nothing reruns, results are true, and a reused pid is left alone', async (context) => {
    const { folder, dataDir, join } = workerBench(context);
    const ids = [1, 2, 3, 4, 5, 6, 7];
    const [finished, running, endsMeanwhile, pidReused, rebooted, pidUnsaved, cancelled] = [1, 2, 3, 4, 5, 6, 7];
    const statusFile = (id: number) => `${dataDir}/run/${id}.1.status`;
    const release = (id: number) => writeFileSync(`${folder}/go${id}`, '');
    const launchAll = (leader: Leader) => {
      for (const id of ids) {
        const text = `echo ${id} >> runs; echo $PPID > pid${id}; ${awaitFile(`go${id}`)}; echo bye; exit ${id}`;
        leader.launch(id, { command: shell(text), cwd: folder });
      }
    };

    const before = await forkWorker(context, dataDir);
    before.leader.appliesReports = false;
    launchAll(before.leader);
    const supervisors = [0, ...(await Promise.all(ids.map((id) => pidIn(`${folder}/pid${id}`))))];
    const ended = (id: number) => eventually(`job ${id} to end`, () => !isRunning(supervisors[id]!));
    release(finished);
    await ended(finished);
    await before.leader.read(finished);
    before.child.kill('SIGKILL');
    await once(before.child, 'exit');

    release(endsMeanwhile);
    for (const id of [pidReused, rebooted]) process.kill(-supervisors[id]!, 'SIGKILL');
    await Promise.all([endsMeanwhile, pidReused, rebooted].map(ended));
    const stranger = spawn('sleep', ['600'], { detached: true, stdio: 'ignore' });
    context.defer(() => stranger.kill('SIGKILL'));
    const identity = identify(stranger.pid!)!;
    const earlier = { ...identity, startTicks: identity.startTicks - 1 };
    writeFileSync(statusFile(pidReused), statusHeader + identityLine(earlier));
    writeFileSync(statusFile(rebooted), statusHeader + identityLine({ ...identity, bootId: 'an-earlier-boot' }));
    writeFileSync(statusFile(pidUnsaved), statusHeader);

    const { leader } = await join();
    assert.equal(leader.hello.incarnation, before.leader.hello.incarnation);
    assert.deepEqual(
      leader.hello.attempts.map(({ id }) => Number(id)),
      ids,
    );
    launchAll(leader);
    for (const id of [pidReused, rebooted, cancelled]) leader.kill(id);
    for (const id of [pidReused, rebooted]) assert.equal((await leader.end(id)).reason, 'worker-lost');
    assert.equal((await leader.end(cancelled)).signal, 'SIGTERM');
    for (const id of [running, pidUnsaved]) release(id);
    for (const id of [finished, running, endsMeanwhile, pidUnsaved]) {
      assert.equal((await leader.end(id)).exitCode, id);
      assert.equal(await leader.output(id), 'bye\n');
    }
    assert.deepEqual(readFileSync(`${folder}/runs`, 'utf8').trim().split('\n').map(Number).sort(), ids);
    assert.ok(isRunning(stranger.pid!));
  });

  test('a worker short of file descriptors fails launches, and recovers', async (context) => {
    const { folder, dataDir } = workerBench(context);
    const { child, leader } = await forkWorker(context, dataDir);
    const limit = (count: number) => execFileSync('prlimit', [`--pid=${child.pid}`, `--nofile=${count}:`]);
    leader.launch(100, { command: shell(`echo $$ > pid; ${awaitFile('go')}; exit 9`), cwd: folder });
    await pidIn(`${folder}/pid`);
    // Until it answers, the worker may still hold the descriptors of that launch.
    await leader.read(100);
    const open = new Set(readdirSync(`/proc/${child.pid}/fd`).map(Number));
    let count = 0;
    while (open.has(count)) count++;
    limit(count);
    writeFileSync(`${folder}/go`, '');
    await eventually('the job to end', () => readStatus(`${dataDir}/run/100.1.status`).exit);

    // One more descriptor each time, so that every step of a launch gets to fail.
    let id = 0;
    for (;;) {
      leader.launch(++id, { command: ['/bin/true'] });
      leader.launch(++id, { command: ['/bin/true'], output: `${folder}/{id}/log` });
      const failures = [await leader.end(id - 1), await leader.end(id)].filter(({ exitCode }) => exitCode !== 0);
      if (failures.length === 0) break;
      for (const end of failures) assert.match(`${end.reason} ${end.message}`, /^launch-failed .*EMFILE/);
      limit(++count);
    }
    assert.ok(id > 2);
    assert.equal((await leader.end(100)).exitCode, 9);
  });

  test('a worker that cannot write its journal still enforces limits and serves a new leader', async (context) => {
    const { folder, dataDir } = workerBench(context);
    const { child, leader } = await forkWorker(context, dataDir);
    for (const id of [1, 2]) leader.launch(id, { command: shell(`echo $$ > pid${id}; exec sleep 600`), cwd: folder });
    for (const id of [1, 2]) await pidIn(`${folder}/pid${id}`);
    await leader.read(2);
    execFileSync('prlimit', [`--pid=${child.pid}`, '--fsize=0:']);
    leader.send({ type: 'timeLimit', id: '1', attempt: 1, timeLimitMs: 1 });
    assert.equal((await leader.end(1)).exceeded, 'time-limit');

    leader.send({ type: 'redirect', leader: 'next' });
    await eventually('a second hello', () => leader.received.filter(({ type }) => type === 'hello').length === 2);
    leader.welcome({ term: 2 }).send({ type: 'controllers', addresses: ['next'] });
    leader.kill(2);
    leader.launch(3, { command: ['true'] });
    assert.equal((await leader.end(2)).signal, 'SIGTERM');
    assert.match((await leader.end(3)).message, /cannot record it: EFBIG/);
  });

  test('a launch that a stop overtakes starts, and leaves no timer behind', async (context) => {
    const { folder, join } = workerBench(context);
    const timeLimitMs = 600_000;
    const timers = new Set<object>();
    const after = (ms: number, task: () => void) => {
      if (ms < timeLimitMs / 2) return systemClock.after(ms, task);
      timers.add(task);
      return () => void timers.delete(task);
    };
    const { leader, daemon } = await join({ clock: { ...systemClock, after } });
    leader.launch(1, { command: shell('echo $$ > pid; exec sleep 600'), cwd: folder, timeLimitMs });
    await new Promise(setImmediate);
    await daemon.stop();
    await pidIn(`${folder}/pid`);
    assert.equal(timers.size, 0);
  });

  test('stopping leaves jobs running, until they are killed on purpose', async (context) => {
    const { folder, dataDir, join } = workerBench(context);
    const { leader, daemon } = await join();
    leader.launch(1, { command: ['timeout', '600', ...shell('echo $$ > pid; exec sleep 600')], cwd: folder });
    const pid = await pidIn(`${folder}/pid`);
    await daemon.stop();
    assert.ok(isRunning(pid));
    killJobs(dataDir);
    await eventually('the job to end', () => !isRunning(pid));
  });

  test('refuses a data directory that is not its own to use, but not a torn journal', async (context) => {
    const { dataDir, start, accept } = workerBench(context);
    const path = `${dataDir}/worker.journal`;
    const daemon = start();
    assert.throws(() => start(), /in use by worker w1/);
    await daemon.stop();
    assert.throws(() => start({ name: 'w2' }), /belongs to worker w1, not w2/);
    assert.throws(() => start({ name: 'no good' }), /name must be/);

    const accepted = encodeLine({ type: 'accepted', key: { id: '1', attempt: 1 } });
    const sound = readFileSync(path, 'utf8') + accepted;
    writeFileSync(path, encodeLine({ version: 2 }));
    assert.throws(() => start(), /worker.journal has format version 2, and this xce reads up to 1/);
    writeFileSync(path, sound.replace('accepted', 'excepted') + accepted);
    assert.throws(() => start(), /damaged at line 2/);
    writeFileSync(path, sound);
    writeFileSync(`${dataDir}/run/1.1.status`, 'xce-status 2\n');
    assert.throws(() => start(), /1.1.status has format version 2, and this xce reads up to 1/);
    rmSync(`${dataDir}/run/1.1.status`);
    writeFileSync(path, sound + accepted.slice(0, 20));
    start();
    assert.equal((await (await accept()).welcome().end(1)).reason, 'worker-lost');

    appendFileSync(`${dataDir}/identity.json`, '{}');
    assert.throws(() => start(), /belongs to a controller/);
  });

  test('a journal whose last two lines have run together is refused, and one cut anywhere is not', () => {
    const [header, first, second] = [
      { version: 1, name: 'w1', incarnation: 'i' },
      ...['1', '2'].map((id) => ({ type: 'accepted', key: { id, attempt: 1 } })),
    ].map(encodeLine) as [string, string, string];
    const unbroken = header + first.slice(0, -1);
    const runTogether = [
      ...['', ' ', '\0', '\r', 'a', '}', 'xyz'].map((damage) => unbroken + damage + second),
      `${unbroken.slice(0, -5)}??????${second}`,
      `${unbroken}??????${second.slice(5)}`,
      `${unbroken}?${second.slice(0, 20)}`,
    ];
    for (const text of runTogether) assert.throws(() => decodeJournal('file', text), /damaged at line 2/, text);
    for (let length = 0; length <= second.length; length++) {
      for (const zeros of ['', '\0'.repeat(40)]) {
        const { memory } = decodeJournal('file', header + first + second.slice(0, length) + zeros);
        assert.equal(memory.attempts.size, length < second.length - 1 ? 1 : 2);
      }
    }
  });

  test('the journal shrinks once it has grown, and survives a failure to', async (context) => {
    const path = `${temporaryFolder(context)}/journal`;
    const journal = new Journal(path, 'w1', new Memory('incarnation'));
    context.defer(() => journal.close());
    const sync = () => new Promise((resolve) => journal.sync(resolve));
    for (let id = 1; id <= 10_000; id++) {
      journal.append({ type: 'accepted', key: { id: `${id}`, attempt: 1 } });
      if (id !== 77) journal.append({ type: 'forgotten', key: { id: `${id}`, attempt: 1 } });
    }
    mkdirSync(`${path}.new`);
    assert.match(String(await sync()), /EISDIR/);
    journal.append({ type: 'joined', clusterId: 'cluster', term: 3 });
    assert.throws(() => journal.syncNow(), /cannot write/);
    rmdirSync(`${path}.new`);
    assert.equal(await sync(), null);
    assert.ok(statSync(path).size < 1000);
    assert.deepEqual(decodeJournal(path, readFileSync(path, 'utf8')).memory, journal.memory);
    assert.deepEqual([...journal.memory.attempts.keys()], ['77.1']);
  });
});
