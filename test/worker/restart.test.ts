import assert from 'node:assert/strict';
import { execFileSync, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, readFileSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { Memory } from '../../src/worker/core/record.js';
import { killJobs } from '../../src/worker/kill-jobs.js';
import { decodeJournal, encodeLine } from '../../src/worker/system/journal-format.js';
import { Journal } from '../../src/worker/system/journal.js';
import { firstMarkOf } from '../../src/worker/system/marks.js';
import { identify } from '../../src/worker/system/proc.js';
import { eventually } from '../support/eventually.js';
import { suite, type TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { awaitFile, hold, isRunning, keeperOf, pidIn, shell } from './processes.js';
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
  test('after kill -9 nothing reruns, and results and peaks are true', async (context) => {
    const { folder, dataDir, join } = workerBench(context);
    const ids = [1, 2, 3, 4];
    const [finished, running, endsMeanwhile, cancelled] = [1, 2, 3, 4];
    const release = (id: number) => writeFileSync(`${folder}/go${id}`, '');
    const launchAll = (leader: Leader) => {
      for (const id of ids) {
        const text = `echo ${id} >> runs; (${hold(10)}; sleep 2; :); echo $$ > pid${id}; ${awaitFile(`go${id}`)}`;
        leader.launch(id, { command: shell(`${text}; echo bye; exit ${id}`), cwd: folder });
      }
    };

    const before = await forkWorker(context, dataDir);
    before.leader.appliesReports = false;
    launchAll(before.leader);
    const pids = [0, ...(await Promise.all(ids.map((id) => pidIn(`${folder}/pid${id}`))))];
    const ended = (id: number) => eventually(`job ${id} to end`, () => !isRunning(pids[id]!));
    release(finished);
    await ended(finished);
    before.child.kill('SIGKILL');
    await once(before.child, 'exit');
    release(endsMeanwhile);
    await ended(endsMeanwhile);

    const { leader } = await join();
    assert.equal(leader.hello.incarnation, before.leader.hello.incarnation);
    assert.deepEqual(
      leader.hello.attempts.map(({ id }) => Number(id)),
      ids,
    );
    launchAll(leader);
    leader.kill(cancelled);
    assert.equal((await leader.end(cancelled)).signal, 'SIGTERM');
    release(running);
    for (const id of [finished, running, endsMeanwhile]) {
      const { exitCode, usage } = await leader.end(id);
      assert.deepEqual([exitCode, usage.maxRssBytes > 10 * 2 ** 20, await leader.output(id)], [id, true, 'bye\n']);
    }
    assert.deepEqual(readFileSync(`${folder}/runs`, 'utf8').trim().split('\n').map(Number).sort(), ids);
  });

  test('a launch that never reached the keeper is taken back, unless the machine has rebooted', async (context) => {
    const { dataDir, join } = workerBench(context);
    const accept = (id: string) =>
      appendFileSync(`${dataDir}/worker.journal`, encodeLine({ type: 'accepted', key: { id, attempt: 1 } }));
    await (await join()).daemon.stop();
    accept('1');
    const second = await join();
    assert.deepEqual(second.leader.hello.attempts, []);
    await second.daemon.stop();
    accept('2');
    writeFileSync(`${dataDir}/home`, 'of an earlier boot');
    assert.equal((await (await join()).leader.end(2)).reason, 'worker-lost');
  });

  test("a worker on a copy of a directory leaves the original's jobs alone", async (context) => {
    const [original, copy] = [workerBench(context), workerBench(context)];
    const { leader } = await original.join();
    leader.launch(1, { command: shell(`echo $$ > pid; ${awaitFile('go')}; exit 4`), cwd: original.folder });
    await pidIn(`${original.folder}/pid`);
    execFileSync('cp', ['-a', original.dataDir, copy.dataDir]);
    assert.equal((await (await copy.join()).leader.end(1)).reason, 'worker-lost');
    writeFileSync(`${original.folder}/go`, '');
    assert.equal((await leader.end(1)).exitCode, 4);
  });

  test('a pid on record that is now another process is left alone', async (context) => {
    const { dataDir, join } = workerBench(context);
    const { daemon } = await join();
    const keeper = await keeperOf(dataDir);
    await daemon.stop();
    await eventually('the keeper to leave', () => !isRunning(keeper));
    const stranger = spawn('sleep', ['600'], { detached: true, stdio: 'ignore' });
    context.defer(() => stranger.kill('SIGKILL'));
    const identity = identify(stranger.pid!)!;
    const statuses = [
      { ...identity, startTicks: identity.startTicks - 1 },
      { ...identity, bootId: 'an-earlier-boot' },
    ].flatMap((old) => [
      `xce-status 1\nsupervisor ${old.pid} ${old.startTicks} ${old.bootId}\n`,
      `xce-status 2\n${JSON.stringify({ ...old, mark: firstMarkOf(dataDir) + 1 })}\n`,
    ]);
    for (const [index, text] of statuses.entries()) {
      appendFileSync(
        `${dataDir}/worker.journal`,
        encodeLine({ type: 'accepted', key: { id: `${index}`, attempt: 1 } }),
      );
      writeFileSync(`${dataDir}/run/${index}.1.status`, text);
    }
    const { leader } = await join();
    for (const id of statuses.keys()) leader.kill(id);
    for (const id of statuses.keys()) assert.equal((await leader.end(id)).reason, 'worker-lost');
    assert.ok(isRunning(stranger.pid!));
  });

  test('a keeper short of file descriptors fails launches, and recovers', async (context) => {
    const { folder, dataDir, join } = workerBench(context);
    const { leader } = await join();
    const keeper = await keeperOf(dataDir);
    const limit = (count: number) => execFileSync('prlimit', [`--pid=${keeper}`, `--nofile=${count}:`]);
    const roomy = { limits: { nofile: 1024 } };
    leader.launch(100, { command: shell(`echo $$ > pid; ${awaitFile('go')}; exit 9`), cwd: folder });
    await pidIn(`${folder}/pid`);
    let count = 3;
    limit(count);
    writeFileSync(`${folder}/go`, '');

    // One more descriptor each time, so that every step of a launch gets to fail.
    let id = 0;
    for (;;) {
      const command = shell('echo $XCE_JOB_ID >> runs');
      leader.launch(++id + 100, { command, cwd: folder, context: roomy });
      leader.launch(++id + 100, { command, cwd: folder, context: roomy, output: `${folder}/{id}/log` });
      const ends = [await leader.end(id + 99), await leader.end(id + 100)];
      const failures = ends.filter(({ exitCode }) => exitCode !== 0);
      if (failures.length === 0) break;
      for (const end of failures) assert.match(`${end.reason} ${end.message}`, /^launch-failed .*(EMFILE|EBADF)/);
      limit(++count);
    }
    assert.ok(id > 2);
    assert.equal((await leader.end(100)).exitCode, 9);
    const succeeded = leader.facts
      .filter((fact) => fact.type === 'jobFinish' && fact.id !== '100')
      .map((fact) => fact.id);
    assert.deepEqual(readFileSync(`${folder}/runs`, 'utf8').trim().split('\n').sort(), succeeded.sort());
    assert.equal(await keeperOf(dataDir), keeper);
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

  test('a launch that a stop overtakes starts', async (context) => {
    const { folder, join } = workerBench(context);
    const { leader, daemon } = await join();
    leader.launch(1, { command: shell('echo $$ > pid; exec sleep 600'), cwd: folder });
    await new Promise(setImmediate);
    await daemon.stop();
    assert.ok(isRunning(await pidIn(`${folder}/pid`)));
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
    await daemon.started;
    await accept();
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
    killJobs(dataDir);
    mkdirSync(`${dataDir}/run`, { recursive: true });
    writeFileSync(`${dataDir}/run/1.1.status`, 'xce-status 3\n');
    const refused = start();
    await assert.rejects(refused.started, /1.1.status has format version 3, and this xce reads up to 2/);
    await refused.stop();
    rmSync(`${dataDir}/home`);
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
