import assert from 'node:assert/strict';
import { realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/eventually.js';
import type { ProcessCluster } from '../support/process-cluster.js';
import { clusterSuite } from './cluster-suite.js';
import { gatedJob, isAlive } from './witness.js';

/** What a command that must succeed prints. */
async function output(cluster: ProcessCluster, ...args: string[]) {
  const { code, stdout, stderr } = await cluster.xce(args);
  assert.equal(code, 0, `xce ${args.join(' ')}: ${stderr}`);
  return stdout;
}

const json = async (cluster: ProcessCluster, ...args: string[]) => JSON.parse(await output(cluster, ...args, '--json'));

clusterSuite('commands', { size: 1 }, (test) => {
  test("waiting exits with the job's code, and with 125 when xce itself fails", async (cluster) => {
    const run = (...command: string[]) => cluster.xce(['submit', '--wait', '--quiet', '--', ...command]);
    const runs = await Promise.all([run('true'), run('sh', '-c', 'exit 7'), run('sh', '-c', 'kill -9 $$')]);
    assert.deepEqual(
      runs.map(({ code }) => code),
      [0, 7, 137],
    );
    const ids = runs.map(({ stdout }) => stdout.trim());
    const [all, unknown, missing] = await Promise.all([
      cluster.xce(['wait', ...ids]),
      cluster.xce(['wait', '999999']),
      cluster.xce(['submit', '--wait', '--', 'no-such-program']),
    ]);
    assert.deepEqual([all.code, unknown.code, missing.code], [7, 125, 1]);
    assert.match(all.stdout, /done\n.*failed \(exit code 7\)\n.*failed \(SIGKILL\)\n$/);
    assert.match(missing.stdout, /launch-failed.*no-such-program/);
  });

  test("a script is stored, and runs in the submitter's directory and environment less XCE_*", async (cluster) => {
    writeFileSync(join(cluster.folder, 'job.sh'), '\ufeff#!/bin/sh\r\necho "$(pwd -P) $OURS $SET $XCE_TOKEN."\r\n');
    const submit = (...flags: string[]) => cluster.xce(['submit', '--follow', ...flags, 'job.sh'], { OURS: 'ours' });
    const [inheriting, bare] = await Promise.all([submit('--env', 'SET=a=b'), submit('--no-inherit-env')]);
    const folder = realpathSync(cluster.folder);
    assert.deepEqual([inheriting.stdout, bare.stdout], [`${folder} ours a=b .\n`, `${folder}   .\n`]);

    const id = /job (\d+): done/.exec(inheriting.stderr)![1]!;
    const [logs, job] = await Promise.all([output(cluster, 'logs', id), json(cluster, 'show', id)]);
    assert.equal(logs, inheriting.stdout);
    assert.deepEqual(job, (await cluster.http('c1', `GET /v1/jobs/${id}`)).body);
    assert.deepEqual([job.name, job.env.XCE_TOKEN], ['job.sh', undefined]);
  });

  test('Ctrl-C leaves a job running and says how to cancel it; a drain waits for it', async (cluster) => {
    const job = gatedJob(cluster.folder, 'interrupted');
    const waiter = cluster.startXce(['submit', '--wait', '--', ...job.command]);
    const [, id] = await waiter.printed(/submitted job (\d+)/);
    const pid = await job.started();
    assert.equal((await waiter.end('SIGINT')).code, 130);
    assert.match(waiter.stderr, new RegExp(`xce cancel ${id}`));

    const drain = cluster.startXce(['workers', 'drain', 'w1', '--wait', '--json']);
    await eventually('the drain', async () =>
      /w1 +active,draining +1\/4/.test(await output(cluster, 'workers', 'list')),
    );
    assert.ok(isAlive(pid) && drain.code === undefined);
    const cancel = await cluster.xce(['cancel', '999999', id!]);
    assert.equal(cancel.code, 1);
    assert.match(cancel.stderr, /999999/);
    assert.equal(JSON.parse((await drain.ended).stdout).running, 0);
    assert.equal((await json(cluster, 'show', id!)).state, 'cancelled');
    assert.equal((await json(cluster, 'workers', 'resume', 'w1')).draining, false);
  });

  test('queues, holds, lists and events', async (cluster) => {
    const queue = (...args: string[]) => json(cluster, 'queues', ...args);
    assert.equal((await queue('create', 'night', '--priority', '-5', '--max-running', '2')).priority, -5);
    assert.equal((await queue('update', 'night', '--max-running', 'none')).maxRunning, null);
    await queue('pause', 'night');
    const submit = ['submit', '--queue', 'night', '--name', 'red\x1b[31m\nline', '--json', '--', 'true'];
    const { id, lsn } = JSON.parse(await output(cluster, ...submit));
    await queue('close', 'night');
    assert.match((await cluster.xce(submit)).stderr, /closed/);
    assert.match(await output(cluster, 'queues', 'list'), /night +closed,paused +-5 +1 +0 +-\n/);

    assert.match(await output(cluster, 'hold', id), /pending \(held\)/);
    const [listed, shown] = await Promise.all([
      output(cluster, 'jobs', '--queue', 'night'),
      output(cluster, 'show', id),
    ]);
    assert.equal(listed.split('\n').length, 3);
    for (const text of [listed, shown]) assert.ok(text.includes('red\\u001b[31m\\nline'), text);

    const follower = cluster.startXce(['events', '--follow', '--from', `${lsn}`, '--json']);
    await Promise.all([queue('open', 'night'), queue('resume', 'night'), output(cluster, 'release', id)]);
    await follower.printed(/job\.done.*\n/);
    await follower.end('SIGINT');
    assert.deepEqual((await json(cluster, 'events', '--from', `${lsn}`)).events, follower.logLines);
    assert.equal(await output(cluster, 'queues', 'delete', 'night'), 'deleted queue night\n');
  });

  test('a closed pipe is quiet', async (cluster, context) => {
    const xce = await cluster.client({}, context);
    const { id } = await xce.submit({ command: ['seq', '500000'] });
    await xce.wait(id);
    const reader = cluster.startXce(['logs', id]);
    reader.child.stdout.once('data', () => reader.child.stdout.destroy());
    await reader.ended;
    assert.deepEqual([reader.code, reader.stderr], [0, '']);
  });

  test('an error names its cause, and a token file may come from any editor', async (cluster) => {
    writeFileSync(join(cluster.folder, 'token'), `\ufeff${cluster.token}\r\n`);
    const [wrong, malformed, present, right] = await Promise.all([
      cluster.xce(['jobs'], { XCE_TOKEN: 'wrong' }),
      cluster.xce(['show', 'twelve']),
      cluster.xce(['workers', 'remove', 'nobody']),
      cluster.xce(['status', '--token-file', 'token'], { XCE_TOKEN: 'wrong' }),
    ]);
    assert.deepEqual([wrong.code, malformed.code, present.code, right.code], [1, 2, 1, 0]);
    assert.match(wrong.stderr, /XCE_TOKEN/);
    assert.match(malformed.stderr, /must be an id, such as "12"/);
    assert.match(present.stderr, /nobody/);
    assert.match(right.stdout, /c1, leader/);
    for (const { stdout, stderr } of [wrong, malformed, present]) assert.ok(stdout === '' && !/^\s+at /m.test(stderr));
  });

  test('a submit whose outcome is unknown prints the key that makes a repeat safe', async (cluster, context) => {
    const hooks = join(cluster.folder, 'crash.mjs');
    writeFileSync(hooks, `export const beforeSubmit = () => void process.kill(process.pid, 'SIGKILL');`);
    await cluster.terminate('c1');
    cluster.startAs('c1', [...cluster.commandLine('c1'), '--hooks', hooks]);
    await cluster.ready();
    const submit = (...flags: string[]) => cluster.xce(['submit', '--quiet', ...flags, '--', 'true']);
    const doubtful = await submit('--retry-for', '1s');
    assert.deepEqual([doubtful.code, doubtful.stdout], [1, '']);
    const key = /--key (\S+)/.exec(doubtful.stderr)![1]!;

    cluster.start('c1');
    await cluster.ready();
    const [first, second] = [await submit('--key', key), await submit('--key', key)];
    assert.equal(first.stdout, second.stdout);
    assert.equal((await (await cluster.client({}, context)).wait(first.stdout.trim())).state, 'done');
  });
});
