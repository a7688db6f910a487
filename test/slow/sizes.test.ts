import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster, Sandbox } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

suite('clusters of one and of five', (test) => {
  test('a lone controller makes its secret, keeps it and its jobs through a crash, and outlives its stdout', async (context) => {
    const sandbox = new Sandbox(context);
    const address = `127.0.0.1:${await reservePorts()}`;
    const start = () => sandbox.startXce(['controller', '--data', 'alone', '--listen', address]);
    const tokenFile = join(sandbox.folder, 'alone', 'secret');
    const target = ['--controllers', address, '--token-file', tokenFile];

    const first = start();
    await first.printed(/listening/);
    assert.equal(statSync(tokenFile).mode & 0o777, 0o600);
    assert.ok(first.logLines.some((line) => line.tokenFile?.endsWith('alone/secret')));
    assert.equal((await sandbox.xce(['submit', ...target, '--quiet', '--', 'true'])).stdout, '1\n');
    await first.end('SIGKILL');
    const secret = readFileSync(tokenFile, 'utf8').trim();
    assert.ok(!first.stdout.includes(secret));

    const second = start();
    second.child.stdout.destroy();
    await eventually('it to serve', async () => (await fetch(`http://${address}/readyz`)).ok);
    const shown = await sandbox.xce(['show', '1', '--json', '--controllers', address], { XCE_TOKEN: secret });
    assert.equal(JSON.parse(shown.stdout).state, 'pending');
    assert.equal((await second.end('SIGTERM')).code, 0);
  });

  test('five controllers run jobs with two dead, and confirm nothing with three', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 5 });
    const xce = await cluster.client();
    for (let dead = 0; dead < 2; dead++) await cluster.kill(await cluster.leader());
    const { id } = await xce.submit({ command: ['true'] });
    assert.equal((await xce.wait(id)).state, 'done');

    const third = await cluster.leader();
    await cluster.kill(third);
    const impatient = await cluster.client({ retryForMs: 1500 });
    await assert.rejects(impatient.submit({ command: ['true'] }), { retriable: true });
    cluster.start(third);
    await eventually('the job to be readable', async () => (await xce.getJob(id)).state === 'done');
  });
});
