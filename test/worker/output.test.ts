import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { awaitFile, pidIn, shell } from './processes.js';
import { workerBench } from './scripted-leader.js';

const print = (bytes: number) => ['head', '-c', `${bytes}`, '/dev/zero'];

suite('worker output', (test) => {
  test('goes where the pattern says, and no name leads it elsewhere', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    const cases = [
      ['7_3', { output: 'a/b/{name}-{id}-{task}.{attempt}', taskIndex: 3 }, 'a/b/job-7_3-3.1'],
      ['1', { output: `${folder}/whole/{task}/{id}` }, 'whole/0/1'],
      ['2', { output: 'c/{name}/log', name: '..' }, 'c/__/log'],
      ['3', { output: '{name}', name: '/../x' }, '_.._x'],
      ['4', { output: 'd/.{name}/log', name: '.' }, 'd/._/log'],
      ['5', { output: '{name} $HOME *', name: '{id}$&' }, '{id}$& $HOME *'],
    ] as const;
    for (const [id, launch] of cases)
      leader.launch(id, { command: shell('echo $XCE_JOB_ID; echo err >&2'), cwd: folder, ...launch });
    for (const [id, , path] of cases) {
      assert.equal((await leader.end(id)).exitCode, 0);
      assert.equal(readFileSync(`${folder}/${path}`, 'utf8'), `${id}\nerr\n`);
      assert.equal(await leader.output(id), `${id}\nerr\n`);
    }
    leader.launch(6, { command: ['echo', 'unwanted'], output: '/dev/null' });
    assert.deepEqual([(await leader.end(6)).exitCode, await leader.output(6)], [0, '']);
  });

  test('reopening /dev/stdout or /dev/stderr loses nothing, and stderr can have its own file', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    const command = shell('echo one; echo two > /dev/stderr; echo three > /dev/stdout; echo four >&2');
    const places = [{}, { output: 'a' }, { output: 'b', error: './b' }, { output: 'c', error: 'd' }, { error: 'e' }];
    for (const [index, place] of places.entries()) {
      const id = index + 1;
      leader.launch(id, { command, cwd: folder, ...place });
      await leader.end(id);
      assert.equal(await leader.output(id), id <= 3 ? 'one\ntwo\nthree\nfour\n' : 'one\nthree\n');
    }
    for (const file of ['d', 'e']) assert.equal(readFileSync(`${folder}/${file}`, 'utf8'), 'two\nfour\n');
  });

  test("no path leads to a descriptor of the keeper's", async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    symlinkSync('/dev/stdout', `${folder}/link`);
    for (const [index, output] of ['link', '/dev/fd/3', '/dev/../dev/stderr', '/proc/self/fd/0'].entries()) {
      leader.launch(index + 1, { command: ['echo'], cwd: folder, output });
      assert.match((await leader.end(index + 1)).message, /names a process's descriptor/);
    }
  });

  test('a pipe that a process outside the job holds open does not keep the job from ending', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    leader.launch(1, { command: shell(`echo $$ > pid; ${awaitFile('go')}; seq 20000`), cwd: folder });
    const held = openSync(`/proc/${await pidIn(`${folder}/pid`)}/fd/1`, 'w');
    context.defer(() => closeSync(held));
    writeFileSync(`${folder}/go`, '');
    await leader.end(1);
    assert.match(await leader.output(1), /^1\n2\n[^]*\n20000\n$/);
  });

  test('attempts that share a file keep their own logs, after a restart too', async (context) => {
    const { join, folder } = workerBench(context);
    const first = await join();
    writeFileSync(`${folder}/log`, 'before\n');
    for (const attempt of [1, 2]) {
      first.leader.launch(1, { command: shell('echo try $XCE_ATTEMPT'), cwd: folder, output: 'log', attempt });
      await first.leader.end(1, attempt);
    }
    await first.daemon.stop();
    const { leader } = await join();
    assert.equal(readFileSync(`${folder}/log`, 'utf8'), 'before\ntry 1\ntry 2\n');
    assert.deepEqual([await leader.output(1), await leader.output(1, 0, 2)], ['try 1\n', 'try 2\n']);
    assert.deepEqual([await leader.output(1, 4), await leader.output(1, 6)], ['1\n', '']);
  });

  test('a place that cannot take output fails the launch, with path and errno', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    execFileSync('mkfifo', [`${folder}/unread`, `${folder}/read`]);
    const reader = openSync(`${folder}/read`, constants.O_RDONLY | constants.O_NONBLOCK);
    context.defer(() => closeSync(reader));
    writeFileSync(`${folder}/plain`, '');
    symlinkSync('loop', `${folder}/loop`);
    symlinkSync('absent/log', `${folder}/dangling`);
    const cases = [
      [`${folder}/unread`, 'ENXIO'],
      [`${folder}/read`, 'EINVAL'],
      [folder, 'EISDIR'],
      [`${folder}/plain/log`, 'ENOTDIR'],
      [`${folder}/loop`, 'ELOOP'],
      [`${folder}/dangling`, 'ENOENT'],
      [`${folder}/${'x'.repeat(300)}`, 'ENAMETOOLONG'],
      ['/proc/absent/folder/log', 'ENOENT'],
    ];
    cases.forEach(([output], index) => leader.launch(index + 1, { command: ['touch', 'ran'], cwd: folder, output }));
    for (const [index, [path, errno]] of cases.entries()) {
      const { reason, message } = await leader.end(index + 1);
      assert.ok(reason === 'launch-failed' && message.includes(`${path}: ${errno}`), message);
      assert.equal(await leader.output(index + 1), '');
    }
    leader.launch(99, { command: ['true'], cwd: `${folder}/absent`, output: 'logs/log' });
    assert.match((await leader.end(99)).message, /cannot enter/);
    assert.ok(!existsSync(`${folder}/ran`) && !existsSync(`${folder}/absent`));
  });

  test('is not read from whatever has taken its place', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    const log = `${folder}/log`;
    leader.launch(1, { command: ['echo', 'mine'], output: log });
    await leader.end(1);
    writeFileSync(`${folder}/other`, 'theirs');
    renameSync(log, `${folder}/moved`);
    assert.match(await leader.refusal(1), /cannot read .*\/log: ENOENT/);
    const swaps = [
      () => symlinkSync('other', log),
      () => renameSync(`${folder}/other`, log),
      () => execFileSync('mkfifo', [log]),
    ];
    for (const swap of swaps) {
      swap();
      assert.match(await leader.refusal(1), /no longer the file that the job wrote/);
      rmSync(log);
    }
    renameSync(`${folder}/moved`, log);
    assert.equal(await leader.output(1), 'mine\n');
  });

  test("old logs are pruned, oldest ended first, but not a running job's or a file of the user's", async (context) => {
    const { join, folder, dataDir } = workerBench(context);
    const kept = (...files: string[]) =>
      eventually(`only ${files.join()}`, () => readdirSync(`${dataDir}/output`).sort().join() === files.join());
    const first = await join({ keepOutputBytes: 2500 });
    const run = async (id: number, bytes: number, output?: string) => {
      first.leader.launch(id, { command: print(bytes), cwd: folder, output });
      await first.leader.end(id);
    };
    first.leader.launch(1, {
      command: shell(`${print(9000).join(' ')}; echo $$ > pid; ${awaitFile('go')}`),
      cwd: folder,
    });
    first.leader.launch(2, { command: shell(awaitFile('late')), cwd: folder });
    await pidIn(`${folder}/pid`);
    await run(3, 9000, 'own');
    for (const id of [4, 5, 6]) await run(id, 1000);
    await run(7, 2_000_000);
    await kept('1.1.log', '2.1.log', '5.1.log', '6.1.log');
    for (const id of [4, 7]) assert.match(await first.leader.refusal(id), /pruned/);
    writeFileSync(`${folder}/late`, '');
    await eventually('job 2 to be forgotten', () =>
      readdirSync(`${dataDir}/run`).every((file) => file.startsWith('1.')),
    );
    await first.daemon.stop();

    const { leader } = await join({ keepOutputBytes: 2500, keepOutputCount: 2 });
    await kept('1.1.log', '2.1.log', '6.1.log');
    assert.equal((await leader.output(1)).length, 9000);
    assert.equal(readFileSync(`${folder}/own`).length, 9000);
  });
});
