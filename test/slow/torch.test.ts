// Needs Debian's python3-torch.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { clusterSuite } from '../process/cluster-suite.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { install } from '../support/installed.js';

const example = (name: string) => join(projectRoot, 'examples/torch', name);

/** Under Python 3.11, the torchrun of PyTorch 1.13 cannot parse its own defaults for these. No local rank has this number. */
const torchrunDefaults = { PET_REDIRECTS: '9:1', PET_TEE: '9:1' };

const stepsIn = (output: string) => [...output.matchAll(/^step (\d+)$/gm)].map(([, step]) => Number(step));
const upTo = (length: number) => Array.from({ length }, (_, index) => index + 1);

clusterSuite('PyTorch', { workers: 2 }, (test) => {
  test('torchrun does an all-reduce across two workers, through the death of the leader', async (cluster) => {
    const rendezvous = { MASTER_ADDR: '127.0.0.1', MASTER_PORT: `${await reservePorts()}`, GLOO_SOCKET_IFNAME: 'lo' };
    const job = cluster.startXce(
      ['submit', '--quiet', '--follow', '--nodes', '2', example('train.sh'), example('allreduce.py'), '50', '0.1'],
      { ...install(cluster), ...rendezvous, ...torchrunDefaults },
    );
    await job.printed(/^step 2$/m);
    const leader = await cluster.leader();
    await cluster.kill(leader);
    const { code, stdout, stderr } = await job.ended;
    cluster.start(leader);
    assert.equal(code, 0, stdout + stderr);
    assert.deepEqual(stepsIn(stdout), upTo(50));
    assert.deepEqual(stdout.match(/^rank .*/gm)?.sort(), ['rank 0 of 2: slope 3.000', 'rank 1 of 2: slope 3.000']);
    const [done] = (await (await cluster.client()).listJobs()).jobs;
    assert.deepEqual([done!.attempt, done!.workers.toSorted()], [1, ['w1', 'w2']]);
  });

  test('a run saves at its warning, and goes on from there under the same id', async (cluster) => {
    const client = await cluster.client();
    const terms = ['--time-limit', '2h', '--signal', 'USR1@1h', '--requeue-on', '99'];
    const command = ['/usr/bin/python3', example('resumable.py'), '80', '0.05'];
    const id = (await cluster.output('submit', '--quiet', ...terms, '--', ...command)).trim();
    const outputOf = async (attempt: number) =>
      Buffer.from((await client.call('readOutput', { id, attempt })).data, 'base64').toString();
    await eventually('the first step', async () => /step 1\n/.test(await outputOf(1)));
    // Only now is it sure to be training, however long its start took. The warning of this limit is due at once.
    await client.update(id, { timeLimitMs: 3_600_001 });
    await eventually('the checkpoint', async () => /saved after/.test(await outputOf(1)));
    await client.update(id, { timeLimitMs: 7_200_000 });
    const job = await client.wait(id);
    assert.equal(job.state, 'done');
    assert.ok(job.attempt > 1);
    const output = (await Promise.all(upTo(job.attempt).map(outputOf))).join('');
    assert.match(output, /saved after step (\d+)\nresumed after step \1\n/);
    assert.deepEqual(stepsIn(output), upTo(80));
    assert.match(output, /weights 2\.00 -1\.00\n$/);
  });
});
