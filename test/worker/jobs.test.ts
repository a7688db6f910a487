import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { limits } from '../../src/protocol/limits.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { awaitFile, isRunning, pidIn, shell } from './processes.js';
import { workerBench } from './scripted-leader.js';

const jobVariables = (id: number) => ({ XCE_JOB_ID: id, XCE_ATTEMPT: 1, XCE_NODES: 'w1', XCE_CPUS: 1 });

suite('worker jobs', (test) => {
  test('reports exit codes and signals as they were, and keeps only the output', async (context) => {
    const { join, dataDir } = workerBench(context);
    const { leader } = await join();
    const cases = [
      ['echo out; echo err >&2', 0, null],
      ['exit 7', 7, null],
      ['exit 137', 137, null],
      ['echo Killed >&2; exit 137', 137, null],
      ['kill -KILL $$', null, 'SIGKILL'],
      ['ulimit -c 0; kill -SEGV $$', null, 'SIGSEGV'],
      ['kill -TERM 0', null, 'SIGTERM'],
      ['kill -HUP 0', null, 'SIGHUP'],
      ['kill -INT $$', null, 'SIGINT'],
      ['kill -PIPE $$', null, 'SIGPIPE'],
      ['exit 130', 130, null],
    ] as const;
    cases.forEach(([text], index) => leader.launch(index + 1, { command: shell(text) }));
    for (const [index, [text, ...expected]] of cases.entries()) {
      const { exitCode, signal } = await leader.end(index + 1);
      assert.deepEqual([exitCode, signal], expected, text);
      const types = leader.facts.filter(({ id }) => id === `${index + 1}`).map(({ type }) => type);
      assert.deepEqual(types, ['jobStart', 'jobFinish']);
    }
    await eventually('the status files to go', () => readdirSync(`${dataDir}/run`).length === 0);
    assert.equal(await leader.output(1), 'out\nerr\n');
    assert.equal(await leader.output(5), '');
    for (const folder of ['', 'run', 'output']) assert.equal(statSync(`${dataDir}/${folder}`).mode & 0o777, 0o700);
  });

  test('passes arguments and environment exactly, and lists no variable among arguments', async (context) => {
    const { join, folder } = workerBench(context);
    process.env.XCE_WORKER_ONLY = 'private';
    context.defer(() => delete process.env.XCE_WORKER_ONLY);
    const { leader } = await join();
    const odd = ['', ' a  b ', '$HOME ${E0} `id` $(id)', `'"\\_\\c`, '*', '#', 'line\nbreak\n', '-i', 'a=b', 'ünï'];
    const env = {
      ...Object.fromEntries(odd.map((value, index) => [`V${index}`, value])),
      ...{ 'not.a-name': '1', 'BASH_FUNC_f%%': '() { :; }', '-u': 'x', IFS: 'x', OPTIND: 'z' },
      ...{ PATH: '/usr/bin', HOME: '/h', USER: 'u', LANG: 'C', E0: 'own', stopping: '1' },
    };
    leader.launch(1, { command: ['printf', '%s\\0', ...odd] });
    leader.launch(2, { command: ['env', '-0'], env });
    leader.launch(3, { command: shell('cat /proc/$PPID/cmdline'), env: { SECRET: 'hunter2' } });
    writeFileSync(`${folder}/a=b`, '#!/bin/sh\necho "$1" "$(pwd)"', { mode: 0o700 });
    leader.launch(4, { command: ['./a=b', 'c=d'], cwd: folder });
    leader.launch(5, { command: ['pwd', '-L'], env: { PWD: process.env.HOME! } });
    leader.launch(6, { command: ['env'] });
    for (const id of [1, 2, 3, 4, 5, 6]) assert.equal((await leader.end(id)).exitCode, 0);

    assert.deepEqual((await leader.output(1)).split('\0').slice(0, -1), odd);
    const expected = Object.entries({ ...env, PWD: process.env.HOME, ...jobVariables(2) }).map((pair) =>
      pair.join('='),
    );
    assert.deepEqual((await leader.output(2)).split('\0').slice(0, -1).sort(), expected.sort());
    assert.match(await leader.output(3), /keeper\.js/);
    assert.doesNotMatch(await leader.output(3), /hunter2/);
    assert.equal(await leader.output(4), `c=d ${folder}\n`);
    assert.equal(await leader.output(5), `${process.env.HOME}\n`);
    const names = (await leader.output(6)).match(/^\w+/gm)!.sort();
    assert.deepEqual(names, [
      'HOME',
      'LANG',
      'PATH',
      'PWD',
      'USER',
      'XCE_ATTEMPT',
      'XCE_CPUS',
      'XCE_JOB_ID',
      'XCE_NODES',
    ]);
  });

  test('a job is the same whether or not all of its variables have names that a shell can set', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    const odd = [
      '',
      ' a  b ',
      '$HOME ${E0} `id` $(id); exit',
      `'"\\_\\c`,
      '*',
      '~',
      'line\nbreak\n',
      '-p',
      'a=b',
      'ünï',
    ];
    const special = ['IFS', 'OLDPWD', 'CDPATH', 'PPID', 'PS1', 'PS4', 'ENV', 'MAIL', 'SHLVL', '_', 'stopping'];
    const base = { PATH: '/usr/bin', HOME: '/h', USER: 'u', LANG: 'C', PWD: process.env.HOME! };
    const environments: Record<string, string>[] = [
      {},
      ...odd.map((value) => Object.fromEntries(['V', ...special].map((name) => [name, value]))),
      ...['OPTIND', 'LINENO', 'E0', 'E99', 'a.b', '1a', 'a\n'].map((name) => ({ [name]: 'x' })),
    ];
    environments.forEach((env, index) =>
      leader.launch(index + 1, { command: ['env', '-0'], env: { ...base, ...env } }),
    );
    for (const [index, env] of environments.entries()) {
      await leader.end(index + 1);
      const expected = Object.entries({ ...base, ...env, ...jobVariables(index + 1) });
      const seen = (await leader.output(index + 1)).split('\0').slice(0, -1);
      assert.deepEqual(seen.sort(), expected.map((pair) => pair.join('=')).sort());
    }

    const cwd = `${folder}/ $x *%builtin`;
    mkdirSync(cwd);
    const programs = ['a=b', '-a', 'exit'];
    for (const name of programs) writeFileSync(`${cwd}/${name}`, 'printf "%s\\0" "$(pwd)" "$@"', { mode: 0o700 });
    let id = 100;
    for (const env of [{ PATH: '.' }, { PATH: cwd }, { PATH: '.', 'a.b': '' }] as Record<string, string>[]) {
      for (const name of programs) {
        leader.launch(++id, { command: [name, ...odd], cwd, env });
        await leader.end(id);
        assert.deepEqual((await leader.output(id)).split('\0').slice(0, -1), [cwd, ...odd]);
      }
    }
  });

  test('runs a script by its #! line, or by /bin/sh', async (context) => {
    const { leader } = await workerBench(context).join();
    leader.launch(1, { script: '#!/bin/cat\nnot shell' });
    leader.launch(2, { script: 'echo $((6 * 7)); exit 3' });
    assert.deepEqual([(await leader.end(1)).exitCode, (await leader.end(2)).exitCode], [0, 3]);
    assert.deepEqual([await leader.output(1), await leader.output(2)], ['#!/bin/cat\nnot shell', '42\n']);
  });

  test('fails only the job that cannot be launched, naming path and errno', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    writeFileSync(`${folder}/plain`, '');
    writeFileSync(`${folder}/garbage`, '\0\0\0\0', { mode: 0o700 });
    const cases = [
      [{ command: [`${folder}/garbage`] }, /garbage: ENOEXEC/],
      [{ command: ['/no/such/program'] }, /\/no\/such\/program: ENOENT/],
      [{ command: ['no-such-program'] }, /no-such-program from the PATH: ENOENT/],
      [{ command: [`${folder}/plain`] }, /plain: EACCES/],
      [{ command: ['plain'], env: { PATH: `${folder}:/bin` } }, /plain: EACCES/],
      [{ command: [folder] }, /EACCES/],
      [{ command: ['true'], cwd: '/no/such/folder' }, /\/no\/such\/folder: ENOENT/],
      [{ command: ['true'], cwd: `${folder}/plain` }, /plain: ENOTDIR/],
      [{ command: ['/bin/true'], env: { BIG: 'x'.repeat(200_000) } }, /\/bin\/true: E2BIG/],
      [{ command: [`/${'x'.repeat(9000)}`] }, /ENAMETOOLONG/],
      [{ script: '#!/bin/sh\r\necho' }, /"\/bin\/sh\\r", the interpreter of .*ENOENT/],
      [{}, /neither a command nor a script/],
    ] as const;
    cases.forEach(([launch], index) => leader.launch(index + 1, launch as object));
    leader.launch(99, { command: ['true'] });
    for (const [index, [, message]] of cases.entries()) {
      const end = await leader.end(index + 1);
      assert.equal(end.reason, 'launch-failed');
      assert.match(end.message, message);
    }
    assert.equal((await leader.end(99)).exitCode, 0);
  });

  test('a line too long for a variable fails only its task', async (context) => {
    const { leader } = await workerBench(context).join();
    const task = { command: shell('echo ${#BIG} ${#XCE_TASK_LINE}'), env: { BIG: 'x'.repeat(100_000) } };
    ['a', 'x'.repeat(200_000), 'bc'].forEach((taskLine, taskIndex) =>
      leader.launch(`1_${taskIndex}`, { ...task, taskIndex, taskLine }),
    );
    const [, failed] = await Promise.all(['1_0', '1_1', '1_2'].map((id) => leader.end(id)));
    assert.match(`${failed.reason} ${failed.message}`, /^launch-failed .*E2BIG.*XCE_TASK_LINE/);
    assert.deepEqual([await leader.output('1_0'), await leader.output('1_2')], ['100000 1\n', '100000 2\n']);
  });

  test('a kill sends TERM to the group and waits for all of it', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 600_000 });
    const tidy = `trap 'sleep 0.3; echo tidied; exit' TERM; echo $$ > child; ${awaitFile('never')}`;
    leader.launch(1, { command: ['/bin/sh', '-c', 'sh -c "$0" & wait', tidy], cwd: folder });
    await pidIn(`${folder}/child`);
    leader.kill(1);
    assert.equal((await leader.end(1)).signal, 'SIGTERM');
    assert.match(await leader.output(1), /tidied/);
  });

  test('a kill just after the start still reaches the job as TERM', async (context) => {
    const { leader } = await workerBench(context).join();
    const ids = Array.from({ length: 30 }, (_, index) => index + 1);
    const receive = leader.receive.bind(leader);
    leader.receive = (text) => {
      receive(text);
      const latest = Number(leader.facts.findLast(({ type }) => type === 'jobStart')?.id);
      if (!text.includes('jobStart')) return;
      leader.kill(latest);
      if (latest < ids.length) leader.launch(latest + 1, { command: ['sleep', '600'] });
    };
    leader.launch(1, { command: ['sleep', '600'] });
    for (const id of ids) assert.equal((await leader.end(id)).signal, 'SIGTERM');
  });

  test('a job that outlasts the grace is sent KILL, and no straggler outlives its job', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 200 });
    leader.launch(1, { command: shell(`trap '' TERM; sleep 600 & echo $! > stubborn; wait`), cwd: folder });
    leader.launch(2, { command: shell('sleep 600 & echo $! > straggler'), cwd: folder });
    const pids = await Promise.all(['stubborn', 'straggler'].map((name) => pidIn(`${folder}/${name}`)));
    leader.kill(1);
    leader.kill(1);
    assert.equal((await leader.end(1)).signal, 'SIGKILL');
    assert.equal((await leader.end(2)).exitCode, 0);
    assert.ok(!pids.some(isRunning));
  });

  test('a repeated launch runs once, and a launch after a kill not at all', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    leader.appliesReports = false;
    const counted = { command: shell('echo $XCE_JOB_ID >> runs'), cwd: folder };
    leader.launch(1, counted);
    leader.launch(1, counted);
    leader.kill(2);
    leader.launch(2, counted);
    leader.launch(3, counted);
    leader.kill(3);
    await eventually('a report', () => leader.facts.length > 0);
    leader.launch(1, counted);
    leader.appliesReports = true;
    leader.send({ type: 'applied' });
    assert.equal((await leader.end(1)).exitCode, 0);
    assert.equal((await leader.end(2)).type, 'jobFail');
    assert.equal((await leader.end(3)).type, 'jobFail');
    assert.equal(readFileSync(`${folder}/runs`, 'utf8'), '1\n');
  });

  test('reports usage while a job runs and when it ends', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ usageEveryMs: 100 });
    const program = `const held = Buffer.alloc(100e6, 1);
      while (process.cpuUsage().user < 100e3);
      setInterval(() => fs.existsSync('go') && process.exit(held[0]), 20)`;
    leader.launch(1, { command: [process.execPath, '-e', program], cwd: folder });
    await eventually('usage', () =>
      leader.facts.some((fact) => fact.type === 'jobUsage' && fact.usage.maxRssBytes > 100e6 && fact.usage.cpuMs > 0),
    );
    writeFileSync(`${folder}/go`, '');
    const { usage } = await leader.end(1);
    assert.ok(usage.cpuMs >= 80 && usage.maxRssBytes > 100e6, JSON.stringify(usage));
  });

  test('serves output in chunks, and only that of attempts', async (context) => {
    const { join, dataDir } = workerBench(context);
    const { leader } = await join();
    const size = limits.outputChunkBytes + 5;
    leader.launch(1, { command: ['head', '-c', `${size}`, '/dev/zero'] });
    assert.equal(await leader.output(1), '');
    await leader.end(1);
    assert.equal((await leader.output(1)).length, limits.outputChunkBytes);
    assert.equal((await leader.output(1, limits.outputChunkBytes)).length, 5);
    assert.deepEqual(((await leader.read(1, size + 9)) as { chunk: unknown }).chunk, { data: '', size });
    writeFileSync(`${dataDir}/other.1.log`, 'not output');
    for (const id of [2, '../other']) assert.equal((await leader.read(id)).type, 'noOutput');
  });
});
