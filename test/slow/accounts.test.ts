// A worker that runs as root, with the accounts `daemon` and `nobody` that Debian has.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { connect } from 'node:net';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { eventually } from '../support/eventually.js';
import { suite, type TestContext } from '../support/suite.js';
import { Caller } from '../worker/caller.js';
import { isRunning, shell } from '../worker/processes.js';
import { workerBench } from '../worker/scripted-leader.js';

assert.equal(process.getuid!(), 0, 'these tests start jobs under other accounts, so they must run as root');

const owner = 'daemon';
const [, , uid, gid, , home] = execFileSync('getent', ['passwd', owner], { encoding: 'utf8' }).split(':');

/** Only the data directory's own mode keeps other accounts out. */
function openBench(context: TestContext) {
  const bench = workerBench(context);
  chmodSync(bench.folder, 0o755);
  mkdirSync(bench.dataDir, { mode: 0o755 });
  return bench;
}

/** A worker that stopped sooner would leave scripts in the temporary folder. */
const tidied = (dataDir: string) => eventually('the run files to go', () => readdirSync(`${dataDir}/run`).length === 0);

suite('accounts', (test) => {
  test("a job has its owner's ids, groups, home and output, and nothing of root's", async (context) => {
    const groups = process.getgroups!();
    process.setgroups!([0, 4242]);
    context.defer(() => process.setgroups!(groups));
    const { leader } = await openBench(context).join();
    leader.launch(1, { owner, command: shell('id; echo $USER $HOME; pwd >> /dev/stderr') });
    leader.launch(2, { owner, command: ['cat', '/proc/self/status'] });
    leader.launch(3, { owner: 'admin', command: ['id', '-u'] });
    for (const id of [1, 2, 3]) assert.equal((await leader.end(id)).exitCode, 0);
    assert.equal(await leader.output(1), `${execFileSync('id', [owner])}${owner} ${home}\n${home}\n`);
    assert.match(await leader.output(2), new RegExp(`Uid:(\t${uid}){4}\nGid:(\t${gid}){4}\n[^]*CapPrm:\t0+\n`));
    assert.equal(await leader.output(3), '0\n');
    assert.deepEqual([process.geteuid!(), process.getegid!(), process.getgroups!()], [0, 0, [0, 4242]]);
  });

  test("the socket for a job's steps is its account's alone, and takes only sound calls for that job", async (context) => {
    const { join, dataDir } = openBench(context);
    const { leader } = await join();
    leader.launch(1, { owner, token: 'token', command: ['sleep', '600'] });
    await leader.started(1);
    const step = new Caller(leader, 1, 1, { command: shell('echo $XCE_LOGIN; exec sleep 600') });
    const [, login] = await step.until(/(.+)\n/);
    const path = `${login}-steps/socket`;
    const stats = statSync(path);
    assert.deepEqual([stats.uid, stats.mode & 0o777, statSync(dirname(path)).uid], [Number(uid), 0o600, 0]);
    const ask = (call: unknown) => text(connect(path).end(JSON.stringify(call))).catch(() => '');
    const call = { id: '1', attempt: 1, worker: 'w1', step: 1, taken: 0 };
    assert.equal(JSON.parse(await ask(call)).events.length, 1);
    const start = { command: ['true'], ranks: [0], size: 1, inputTo: [] };
    const unsound = [{ worker: 'w2' }, { taken: -1 }, { input: { data: 1 } }, { step: 2, start }];
    for (const change of [...unsound, { padding: 'x'.repeat(100_000) }])
      assert.equal(await ask({ ...call, ...change }), '');
    assert.equal(await ask(null), '');
    leader.kill(1);
    assert.equal((await leader.end(1)).signal, 'SIGTERM');
    await tidied(dataDir);
    assert.ok(!existsSync(dirname(login!)));
  });

  test('a launch fails, with the reason, without an account or the rights that it needs', async (context) => {
    const { join, folder, dataDir } = openBench(context);
    const { leader } = await join();
    writeFileSync(`${folder}/private`, '#!/bin/sh', { mode: 0o750 });
    const cases = [
      [{ owner: 'no-such-account' }, /no Unix account named "no-such-account"/],
      [{ owner: uid }, /no Unix account/],
      [{ owner: '--help' }, /no Unix account/],
      [{ owner: 'root' }, /root has uid 0/],
      [{ cwd: dataDir }, /cannot enter .*EACCES/],
      [{ command: [`${folder}/private`] }, /private: EACCES/],
      [{ command: [`${dataDir}/absent`] }, /absent: EACCES/],
      [{ script: `#!${folder}/private` }, /the interpreter of .*EACCES/],
    ] as const;
    for (const [index, [launch, message]] of cases.entries()) {
      leader.launch(index + 1, { owner, command: ['true'], ...(launch as object) });
      const end = await leader.end(index + 1);
      assert.equal(end.reason, 'launch-failed');
      assert.match(end.message, message);
    }
    await tidied(dataDir);
  });

  test('a script runs, hidden from other accounts, outlives its worker and is then removed', async (context) => {
    const { join } = openBench(context);
    const first = await join();
    first.leader.launch(1, { owner, script: '#!/bin/sh\necho $$ "$(realpath "$0")"; exec sleep 600' });
    const [pid, path] = (await eventually('its path', () => first.leader.output(1))).trim().split(' ');
    await first.daemon.stop();
    const { leader } = await join({ killGraceMs: 600_000 });
    leader.launch(2, { owner: 'nobody', cwd: '/', script: `cat ${path}` });
    assert.equal((await leader.end(2)).exitCode, 1);
    assert.match(await leader.output(2), /Permission denied/);
    leader.kill(1);
    assert.equal((await leader.end(1)).signal, 'SIGTERM');
    await eventually('the job and its script to go', () => !isRunning(Number(pid)) && !existsSync(dirname(path!)));
  });

  test("a job has no access to the worker's data, its keeper or its environment", async (context) => {
    const { join, dataDir } = openBench(context);
    const { leader } = await join();
    const closed = [dataDir, `${dataDir}/worker.journal`, '/proc/$PPID/fd/2', `/proc/${process.pid}/environ`];
    const script = `for path in ${closed.join(' ')}; do [ -r $path ] || [ -w $path ] && echo $path; done
      kill -0 $PPID 2>/dev/null && echo keeper
      ls /proc/self/fd; exit 3`;
    leader.launch(1, { owner, script });
    assert.equal((await leader.end(1)).exitCode, 3);
    assert.equal(await leader.output(1), '0\n1\n2\n3\n');
    await tidied(dataDir);
  });

  test("output at a pattern is made and read with the owner's rights", async (context) => {
    const { join, folder, dataDir } = openBench(context);
    const { leader } = await join();
    mkdirSync(`${folder}/theirs`);
    chownSync(`${folder}/theirs`, Number(uid), Number(gid));
    writeFileSync(`${folder}/private`, 'secret', { mode: 0o600 });
    symlinkSync(`${folder}/private`, `${folder}/theirs/link`);
    const launch = (id: number, output: string) =>
      leader.launch(id, { owner, command: ['echo', 'mine'], cwd: `${folder}/theirs`, output });

    for (const [index, output] of ['../private', 'link', '../new/log', `${dataDir}/output/log`].entries()) {
      launch(index + 2, output);
      const { reason, message } = await leader.end(index + 2);
      assert.ok(reason === 'launch-failed' && message.includes(`${output}: EACCES`), message);
    }
    assert.equal(readFileSync(`${folder}/private`, 'utf8'), 'secret');

    launch(1, 'logs/{id}');
    await leader.end(1);
    const log = `${folder}/theirs/logs/1`;
    for (const path of [log, dirname(log)]) assert.equal(statSync(path).uid, Number(uid));
    assert.equal(await leader.output(1), 'mine\n');
    chmodSync(log, 0o200);
    assert.match(await leader.refusal(1), /EACCES/);
    renameSync(`${folder}/theirs/link`, log);
    assert.match(await leader.refusal(1), /EACCES/);
    chmodSync(`${folder}/private`, 0o644);
    assert.match(await leader.refusal(1), /no longer the file/);
  });

  test('a program whose rights have just changed is checked again', async (context) => {
    const { join, folder } = openBench(context);
    const { leader } = await join();
    writeFileSync(`${folder}/program`, '#!/bin/sh', { mode: 0o755 });
    leader.launch(1, { owner, command: [`${folder}/program`] });
    assert.equal((await leader.end(1)).exitCode, 0);
    chmodSync(`${folder}/program`, 0o744);
    leader.launch(2, { owner, command: [`${folder}/program`] });
    assert.match((await leader.end(2)).message, /program: EACCES/);
  });

  test("the user's variables act on the job alone", async (context) => {
    const { leader } = await openBench(context).join();
    // The loader complains once in each program that it starts with this.
    leader.launch(1, { owner, command: ['/bin/true'], env: { LD_PRELOAD: '/absent.so', PATH: '/absent' } });
    assert.equal((await leader.end(1)).exitCode, 0);
    assert.equal((await leader.output(1)).match(/absent\.so/g)?.length, 1);
  });

  test('a data directory that another account owns, or that all share, is refused', (context) => {
    const { start, dataDir } = openBench(context);
    chmodSync(dataDir, 0o1777);
    assert.throws(() => start(), /it is shared/);
    chownSync(dataDir, Number(uid), Number(gid));
    assert.throws(() => start(), new RegExp(`belongs to uid ${uid}`));
  });
});
