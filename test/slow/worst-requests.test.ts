import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  crowdedFrame,
  millionLines,
  submitBothWays,
  submitOverHttp,
  submitOverSocket,
  untilKnown,
  worstRequests,
} from '../../bench/load/worst-requests.js';
import { ProcessCluster, Sandbox } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

const doorOf = (cluster: ProcessCluster, name: string) => ({ address: cluster.address(name), token: cluster.token });

suite('the worst requests', (test) => {
  test('each gets its answer, by HTTP and WebSocket, and none causes an election', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const leader = await cluster.leader();
    const door = doorOf(cluster, leader);
    const { term } = await cluster.status(leader);
    for (const { title, verdict, text } of worstRequests) {
      const verdicts = await submitBothWays(door, text());
      assert.deepEqual([title, ...verdicts], [title, verdict, verdict]);
    }
    assert.deepEqual(new Set(await submitOverSocket(door, crowdedFrame())), new Set(['invalid']));
    await cluster.converged();
    for (const name of cluster.controllers) assert.equal((await cluster.status(name)).term, term);
  });

  test('a follower forwards a million lines, which the hook sees as a list of its own', async (context) => {
    const hooks = join(new Sandbox(context).folder, 'hooks.mjs');
    writeFileSync(
      hooks,
      `export function beforeSubmit({ array: { lines } }) {
        if (!Array.isArray(lines) || lines.length !== 1e6 || lines.pop().trim() !== '999999') throw new Error('no');
      }`,
    );
    const cluster = await ProcessCluster.start(context, { workers: 0, controllerFlags: ['--hooks', hooks] });
    const follower = (await cluster.followers())[0]!;
    const { term } = await cluster.status(follower);
    const lines = millionLines();
    assert.equal(await untilKnown(() => submitOverHttp(doorOf(cluster, follower), lines, 'k')), 'accepted');
    assert.equal((await cluster.http(follower, 'POST /v1/jobs', { body: lines, key: 'k' })).status, 200);
    const { body } = await cluster.http(follower, 'GET /v1/jobs/1/tasks?limit=1000&after=1_999000');
    assert.deepEqual([body.jobs.length, body.jobs[999].line.trim()], [1000, '999999']);
    assert.equal((await cluster.status(follower)).term, term);
  });
});
