import assert from 'node:assert/strict';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const sleep = (ms: number, exitCode = 0) => ({ command: ['sleep', String(ms), String(exitCode)] });

suite('batch work through failures', (test) => {
  test('100,000 tasks with a 100 KB environment exist wholly or not at all, wherever the leader dies', () => {
    const sizes = new Set<string>();
    for (let steps = 0; steps < 12; steps++) {
      const cluster = SimCluster.formed({ seed: steps });
      const leader = cluster.leader();
      leader.call('submit', { ...sleep(1), array: { range: '1-100000' }, env: { LARGE: 'x'.repeat(100_000) } });
      const limit = cluster.time.steps + steps;
      cluster.until('that step', () => cluster.time.steps >= limit);
      leader.kill();
      sizes.add(
        cluster
          .do('listJobs', {})
          .jobs.map(({ tasks }) => tasks?.pending)
          .join(),
      );
    }
    assert.deepEqual([...sizes].sort(), ['', '100000']);
  });

  test('a throttled array and its dependant run once through failovers and snapshots', () => {
    const cluster = SimCluster.formed({ workers: 1, settings: { snapshotEvery: 10 } });
    const array = cluster.submit({ ...sleep(300), array: { range: '1-20', maxRunning: 2 } });
    const after = cluster.submit({ ...sleep(1), afterOk: [array] });
    for (let round = 0; round < 3; round++) {
      cluster.advance(400);
      assert.ok(cluster.workers[0]!.machine.running().length <= 2);
      cluster.leader().restart();
    }
    assert.equal(cluster.finished(after).state, 'done');
    assert.deepEqual(
      cluster.executions.map(({ id }) => id),
      [...Array.from({ length: 20 }, (_, index) => `${array}_${index + 1}`), after],
    );
  });

  test('a time limit, as updated, is enforced with every controller down', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const id = cluster.submit({ ...sleep(60_000), timeLimitMs: 1000 });
    cluster.advance(100);
    cluster.do('update', { id, timeLimitMs: 3000 });
    cluster.advance(100);
    for (const node of cluster.nodes) node.kill();
    cluster.advance(2000);
    assert.equal(cluster.workers[0]!.machine.running().length, 1);
    cluster.advance(1000);
    assert.deepEqual(cluster.workers[0]!.machine.running(), []);
    for (const node of cluster.nodes) node.start();
    assert.equal(cluster.finished(id).reason, 'time-limit');
  });

  test('a worker that crashes just after it ended a job for its time still says so', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const worker = cluster.workers[0]!;
    const id = cluster.submit({ ...sleep(60_000), timeLimitMs: 1000 });
    cluster.until('the launch', () => cluster.executions.length === 1);
    cluster.until('the signal', () => worker.machine.running().length === 0);
    worker.end('crash');
    worker.start();
    assert.equal(cluster.finished(id).reason, 'time-limit');
  });

  test('a new leader finishes telling a long chain of dependants', () => {
    const cluster = SimCluster.formed();
    const leader = cluster.leader();
    let last = cluster.submit();
    for (let count = 0; count < 600; count++) last = cluster.submit({ ...sleep(1), afterOk: [last] });
    cluster.reply(leader.call('cancel', { id: '1' }));
    assert.ok(leader.controller.state.cascades.size > 0);
    leader.kill();
    assert.equal(cluster.finished(last).reason, 'dependency-failed');
  });
});
