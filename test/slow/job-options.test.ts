import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { builtExecutable } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import type { ProcessCluster } from '../support/process-cluster.js';
import { clusterSuite } from '../process/cluster-suite.js';

/** `line` is split at spaces, and `words` are not. */
const run = (cluster: ProcessCluster, line: string, ...words: string[]) => cluster.xce([...line.split(' '), ...words]);

async function output(cluster: ProcessCluster, line: string, ...words: string[]) {
  const { code, stdout, stderr } = await run(cluster, line, ...words);
  assert.equal(code, 0, `xce ${line}: ${stderr}`);
  return stdout;
}

const json = async (cluster: ProcessCluster, line: string) => JSON.parse(await output(cluster, `${line} --json`));
const submit = async (cluster: ProcessCluster, flags: string, script = 'true') =>
  (await output(cluster, `submit -q ${flags} -- sh -c`, script)).trim();

const workerFlags = ['--memory', '8gb', '--gpus', '2', '--resource', 'licence=3', '--keep-output', '1G'];

clusterSuite('job options', { size: 1, workerFlags }, (test) => {
  test('every option reaches the job, and a worker shows what is taken', async (cluster) => {
    const sizes = '--cpus 2 --memory 1.5G --gpus 1 --resource licence=2';
    const id = await submit(cluster, `${sizes} --priority -3 --time-limit 01:30:00 --output {id}.log`, 'sleep 100');
    const { cpus, memoryBytes, gpus, resources, priority, timeLimitMs, ...job } = await json(cluster, `show ${id}`);
    assert.deepEqual(
      [cpus, memoryBytes, gpus, resources, priority, timeLimitMs, job.output],
      [2, 1536 * 2 ** 20, 1, { licence: 2 }, -3, 5_400_000, '{id}.log'],
    );
    await eventually('the start', async () =>
      /w1 +active +2\/4 +1\.5G\/8G +1\/2 +licence=2\/3 /.test(await output(cluster, 'workers list')),
    );
    assert.equal(await output(cluster, `update ${id} --time-limit none`), `job ${id}: priority -3, time limit none\n`);
    assert.match(await output(cluster, `update ${id} --priority 4 --time-limit 2m`), /priority 4, time limit 2m\n/);

    const [rival, huge, next] = await Promise.all([
      submit(cluster, '--resource licence=2'),
      submit(cluster, '--gpus 3'),
      submit(cluster, `--after-fail ${id}`),
    ]);
    const last = await submit(cluster, `--after-ok ${rival} --after-ok ${next} --after-any ${id},${huge}`);
    assert.match(await output(cluster, `show ${rival}`), /pending \(resources\)\nwhy +no worker has .*2 licence free/);
    assert.match(await output(cluster, `show ${huge}`), /pending \(unsatisfiable\)\nwhy +no worker has .*3 GPUs/);
    const shown = await output(cluster, `show ${last}`);
    assert.match(shown, new RegExp(`\\(dependency\\)[^]*after ok +${rival}, ${next}\nafter any +${id}, ${huge}\n`));
    await output(cluster, `cancel ${id} ${huge}`);
    await output(cluster, `wait ${last}`);
  });

  test('an array is shown, followed and retried, whole or by task', async (cluster) => {
    const script = 'i=$XCE_TASK_INDEX; echo $i.$XCE_ATTEMPT; [ $i = 1 -o $XCE_ATTEMPT != 1 ] || exit $i';
    const id = await submit(cluster, '--hold --array 1-5:2,8%2', script);
    assert.match(await output(cluster, `show ${id}`), /array +1-5:2,8\ntasks +4 pending\nmax running +2\n/);
    assert.match(await output(cluster, `update ${id} --max-running 1`), /max running 1\n/);
    assert.match(await output(cluster, `cancel ${id}_8`), /_8: cancelled\n/);
    const follower = cluster.startXce(['logs', '-f', id]);
    await output(cluster, `release ${id}`);
    await follower.ended;
    assert.deepEqual([follower.code, follower.stdout], [0, '1.1\n3.1\n5.1\n']);
    assert.equal(follower.stderr, [1, 3, 5].map((index) => `==> ${id}_${index} <==\n`).join(''));

    const [whole, one] = await Promise.all([run(cluster, `wait ${id}`), run(cluster, `wait ${id}_5`)]);
    assert.deepEqual([whole.code, whole.stderr, one.code], [3, '', 5]);
    assert.match(whole.stdout, /1 done, 2 failed, 1 cancelled\n/);
    const failed = await run(cluster, `tasks ${id} --state failed --limit 1`);
    assert.match(failed.stdout, /^ID .*\n\d+_3 +failed +exit code 3 +1 +w1 .*\n$/);
    assert.match(failed.stderr, new RegExp(`--after ${id}_3`));
    assert.match(await output(cluster, `tasks ${id} --after ${id}_5`), /^ID .*\n\d+_8 +cancelled .*\n$/);

    await output(cluster, `retry ${id}_8`);
    assert.equal((await run(cluster, `wait ${id}_8`)).code, 8);
    await output(cluster, `retry ${id}`);
    await output(cluster, `wait ${id}`);
    assert.equal(await output(cluster, `logs ${id}`), '1.1\n3.2\n5.2\n8.2\n');
    assert.equal(await output(cluster, `logs --attempt 2 ${id}`), '3.2\n5.2\n8.2\n');
    assert.equal(await output(cluster, `logs --attempt 1 ${id}_3`), '3.1\n');
    assert.match(await output(cluster, 'jobs'), new RegExp(`^${id} +done +- +4/4 `, 'm'));
  });

  test('lines and arguments reach the process as given, and tables escape them', async (cluster) => {
    const lines = [' a  b ', `"$(touch x)" '*'`, '\x1b[2Jé'];
    writeFileSync(join(cluster.folder, 'lines'), `\ufeff${lines.join('\r\n\r\n')}`);
    writeFileSync(join(cluster.folder, 'print.sh'), '\r\n#!/bin/sh\r\nprintenv XCE_TASK_LINE', { mode: 0o600 });
    const { stdout, stderr } = await run(cluster, 'submit -f --each-line lines --max-running 2 print.sh');
    assert.equal(stdout, `${lines.join('\n')}\n`);
    assert.match(await output(cluster, `tasks ${/job (\d+)/.exec(stderr)![1]}`), /_3 .* \\u001b\[2Jé\n$/);

    const piped = cluster.startXce('submit -fq --each-line - print.sh'.split(' '));
    piped.child.stdin.end('one\ntwo');
    assert.deepEqual([(await piped.ended).stdout, piped.stderr], ['one\ntwo\n', '']);
    const words = [...lines, '', '--', '--wait', 'a\nb'];
    assert.equal(await output(cluster, 'submit -fq -- printf [%s]', ...words), `[${words.join('][')}]`);
  });

  test('a line file may be far larger than any other request', async (cluster) => {
    const lines = Array.from({ length: 3000 }, (_, index) => `${index + 1}`.padEnd(1000, '.'));
    writeFileSync(join(cluster.folder, 'many'), lines.join('\n'));
    const id = await submit(cluster, '--hold --each-line many');
    const { jobs } = await json(cluster, `tasks ${id} --limit 5000`);
    assert.deepEqual(
      jobs.map(({ line }: { line: string }) => line),
      lines,
    );
    assert.match(await output(cluster, `cancel ${id}`), /3000 cancelled/);
  });

  test('waiting draws a bar when stderr is a terminal, and leaves stdout alone', async (cluster) => {
    const id = await submit(
      cluster,
      '--array 1-4',
      '[ $XCE_TASK_INDEX != 4 ] || until [ -e gate ]; do sleep 0.05; done',
    );
    const command = `"${process.execPath}" "${builtExecutable()}" wait ${id} > waited`;
    const terminal = cluster.spawn(['script', '-qec', command, '/dev/null']);
    await terminal.printed(/\[#{15}-{5}\] 3\/4 {2}job \d+: 1 running, 3 done/);
    writeFileSync(join(cluster.folder, 'gate'), '');
    assert.ok((await terminal.ended).stdout.endsWith('\r\x1b[K'));
    assert.equal(readFileSync(join(cluster.folder, 'waited'), 'utf8'), `job ${id}: done; tasks: 4 done\n`);
  });

  test('usage is summed by owner and queue over a period', async (cluster) => {
    await output(cluster, 'queues create counted');
    await submit(cluster, '--wait --queue counted --array 1-2 --cpus 2 --gpus 1', 'sleep 0.05');
    const [row, ...others] = (await json(cluster, 'usage --queue counted --since yesterday --until today')).usage;
    assert.deepEqual([row.owner, row.attempts, row.cpuHours, others], ['admin', 2, 2 * row.gpuHours, []]);
    assert.ok(row.gpuHours >= 0.1 / 3600);
    assert.match(await output(cluster, 'usage --since 2h'), /^admin +counted +2 /m);
    for (const flags of ['--until 2020-12', '--owner nobody']) {
      assert.deepEqual(await json(cluster, `usage ${flags}`), { usage: [] });
    }
  });

  test("an array's logs name each task whose worker is down, and fail", async (cluster, context) => {
    const id = await submit(cluster, '--wait --array 1-3', 'echo out');
    await cluster.terminate('w1');
    context.defer(() => cluster.start('w1'));
    const { code, stdout, stderr } = await run(cluster, `logs ${id} --retry-for 0`);
    assert.deepEqual([code, stdout, stderr.match(/(?<=cannot show the output of \d+_)\d/g)], [1, '', ['1', '2', '3']]);
  });

  test('output that cannot be written is a failure', async (cluster) => {
    const { code, stderr } = await cluster.spawn([
      'sh',
      '-c',
      '"$@" > /dev/full',
      'sh',
      process.execPath,
      builtExecutable(),
      'jobs',
    ]).ended;
    assert.deepEqual([code, /ENOSPC/.test(stderr)], [1, true]);
  });

  test('a waiting submit prints JSON alone, and without its environment', async (cluster) => {
    const { stdout, stderr } = await run(cluster, 'submit --follow --json --quiet --env SECRET=s -- printf x');
    const { id, state, env } = JSON.parse(stdout);
    assert.deepEqual([state, env, stderr], ['done', undefined, 'x']);
    assert.equal((await json(cluster, `cancel ${id}`)).env, undefined);
    assert.equal((await json(cluster, `show ${id}`)).env.SECRET, 's');
  });

  test('a mistake shows at once, and is not taken for something else', async (cluster) => {
    const id = await submit(cluster, '--hold --array 1-3');
    const mistakes: [string, number, RegExp][] = [
      [`wait ${id} 999999`, 125, /no job 999999/],
      [`wait ${id} 1,2`, 2, /must be an id/],
      ['submit --wait --output {x} -- true', 2, /knows only/],
      ['submit --quiet --follow -- no-such-program', 1, /launch-failed.*no-such-program/],
      [`tasks ${id} --after 2`, 2, /a task of this array/],
      ['jobs --queue defualt', 0, /no queue defualt/],
    ];
    for (const [line, expected, message] of mistakes) {
      const { code, stderr } = await run(cluster, line);
      assert.equal(code, expected, `${line}: ${stderr}`);
      assert.match(stderr, message);
    }
    const homeless = 'mkdir gone && cd gone && rmdir ../gone && exec "$@" submit -- true';
    const { stderr } = await cluster.spawn(['sh', '-c', homeless, 'sh', process.execPath, builtExecutable()]).ended;
    assert.match(stderr, /no longer exists/);
    await assert.rejects((await cluster.client()).update(id, { timeLimitMs: NaN }), { code: 'invalid' });
    await output(cluster, `cancel ${id}`);
  });
});
