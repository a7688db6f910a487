import assert from 'node:assert/strict';
import { SimCluster, type ClusterOptions } from '../sim/cluster.js';
import type { SimNode } from '../sim/node.js';
import { suite } from '../support/suite.js';

const [minuteMs, hourMs, dayMs] = [60_000, 3_600_000, 86_400_000];
const job = { command: ['true'] };
const failing = { command: ['sleep', '0', '1'], retries: 1 };
/** An hour of virtual time costs less with fewer heartbeats. */
const leisurely = { heartbeatMs: 2000, electionTimeoutMs: 12_000, commitTimeoutMs: 5000 };

function makeLead(cluster: SimCluster, { name }: SimNode) {
  cluster.settle();
  cluster.do('transferLeadership', { name });
  cluster.until('its lead', () => cluster.findLeader()?.name === name);
}

function withKeyedJob(options: ClusterOptions) {
  const cluster = SimCluster.formed({ workers: 1, ...options });
  const { id } = cluster.finished(cluster.submit(job, { key: 'once' }));
  const ranOnce = () => {
    assert.equal(cluster.submit(job, { key: 'once' }), id);
    assert.deepEqual(cluster.executionsOf(id), [1]);
  };
  return { cluster, id, ranOnce };
}

const stepAll = ({ nodes }: SimCluster, byMs: number) => nodes.forEach(({ skew }) => (skew.offsetMs += byMs));
const heldHours = (cluster: SimCluster) => cluster.do('usage', {}).usage.reduce((sum, row) => sum + row.cpuHours, 0);

suite('clocks', (test) => {
  for (const knownLevel of [1, 2]) {
    for (const errorMs of [8 * dayMs, 2 * hourMs, -8 * dayMs]) {
      test(`at level ${knownLevel}, a leader that is ${errorMs / hourMs} hours off keeps the others' time`, () => {
        const { cluster, id, ranOnce } = withKeyedJob({ settings: { knownLevel } });
        const [first, wrong] = cluster.roles();
        const running = cluster.submit({ command: ['sleep', '6000'] });
        wrong.skew.offsetMs = errorMs;
        wrong.restart();
        makeLead(cluster, wrong);
        cluster.advance(4000);
        const retried = cluster.submit(failing);
        cluster.until('a backoff', () => wrong.controller.state.index.delayed.size > 0);
        makeLead(cluster, first);

        assert.equal(cluster.finished(retried, 5000).attempt, 2);
        const times = [id, running, retried].map((each) => Date.parse(cluster.finished(each).finishedAt!));
        assert.ok(Math.max(...times) - Math.min(...times) < minuteMs);
        assert.ok(heldHours(cluster) < 0.01);
        ranOnce();
        for (const { status } of cluster.nodes) {
          const size = Math.abs(errorMs) > dayMs ? '8 days' : '2 hours';
          assert.deepEqual(status.warnings, [`the clock of ${wrong.name} is ${size} ${errorMs > 0 ? 'fast' : 'slow'}`]);
          const { clockSkewMs } = status.members.find((member) => member.id === wrong.name)!;
          assert.ok(Math.abs(clockSkewMs! - errorMs) < 100);
        }
      });
    }

    test(`at level ${knownLevel}, a step back of every clock leaves no backoff waiting`, () => {
      const cluster = SimCluster.formed({ workers: 1, settings: { knownLevel } });
      const id = cluster.submit(failing);
      cluster.until('a backoff', () => cluster.leader().controller.state.index.delayed.size > 0);
      stepAll(cluster, -2 * hourMs);
      assert.equal(cluster.finished(id, 5000).attempt, 2);
    });

    test(`at level ${knownLevel}, a step forward of a lone controller's clock ages no job and no key`, () => {
      const { cluster, id, ranOnce } = withKeyedJob({ size: 1, settings: { knownLevel, retentionMs: minuteMs } });
      stepAll(cluster, 8 * dayMs);
      cluster.advance(30_000);
      assert.equal(cluster.do('getJob', { id }).state, 'done');
      cluster.advance(35_000);
      assert.equal(cluster.leader().jobs().length, 0);
      ranOnce();
    });
  }

  for (const errorMs of [8 * dayMs, -8 * dayMs]) {
    test(`two that disagree by ${errorMs / dayMs} days after a power cut of all go by the log`, () => {
      const { cluster, id, ranOnce } = withKeyedJob({});
      const [right, wrong] = cluster.roles();
      cluster.advance(1000);
      for (const node of cluster.nodes) node.powerOff();
      wrong.skew.offsetMs = errorMs;
      for (const node of [right, wrong]) node.start();
      makeLead(cluster, wrong);
      cluster.advance(5000);
      ranOnce();
      const times = [id, cluster.submit()].map((each) => Date.parse(cluster.finished(each).submittedAt));
      assert.ok(Math.abs(times[1]! - times[0]!) < minuteMs);
    });
  }

  test('a slow leader that leads for good still purges on time', () => {
    const { cluster } = withKeyedJob({ settings: { retentionMs: 10_000 } });
    const [, slow] = cluster.roles();
    slow.skew.offsetMs = -3 * dayMs;
    slow.restart();
    makeLead(cluster, slow);
    cluster.until('the purge', () => slow.controller.state.jobs.size === 0, 12_000);
  });

  test('a lone controller that restarts with a fast clock keeps its jobs, and even three that agree keep the keys', () => {
    for (const size of [1, 3]) {
      const { cluster, ranOnce } = withKeyedJob({ size });
      cluster.advance(1000);
      for (const node of cluster.nodes) node.kill();
      stepAll(cluster, 8 * dayMs);
      for (const node of cluster.nodes) node.start();
      cluster.advance(5000);
      assert.equal(cluster.leader().jobs().length, size === 1 ? 1 : 0);
      ranOnce();
    }
  });

  test('a step in the log is honoured by a controller that has restarted since', () => {
    const { cluster, id, ranOnce } = withKeyedJob({ size: 1 });
    stepAll(cluster, 8 * dayMs);
    cluster.finished(cluster.submit());
    cluster.leader().restart();
    cluster.advance(5000);
    assert.equal(cluster.do('getJob', { id }).state, 'done');
    ranOnce();
  });

  for (const stepMs of [8 * dayMs, -8 * dayMs]) {
    test(`a step of every clock by ${stepMs / dayMs} days changes neither usage nor fair share`, () => {
      const cluster = SimCluster.formed({ workers: 1 });
      const sleep = (ms: number) => ({ command: ['sleep', String(ms)], cpus: 4 });
      cluster.finished(cluster.submit(sleep(40_000), { owner: 'ada' }));
      const running = cluster.submit(sleep(10_000), { owner: 'bob' });
      cluster.advance(1000);
      stepAll(cluster, stepMs);
      const [ada, bob] = ['ada', 'bob'].map((owner) => cluster.submit(sleep(100), { owner }));
      for (const id of [running, ada!]) cluster.finished(id);
      assert.deepEqual(
        cluster.executions.slice(-2).map(({ id }) => id),
        [bob, ada],
      );
      assert.ok(Math.abs(heldHours(cluster) * 3600 - 4 * 50.2) < 2);
    });
  }

  test('keys from before a step back live their hour, and no longer', () => {
    const cluster = SimCluster.formed({ size: 1, settings: leisurely });
    const { receipts } = cluster.leader().controller.state;
    cluster.do('pauseQueue', { name: 'default' });
    stepAll(cluster, -8 * dayMs);
    cluster.advance(hourMs - minuteMs);
    assert.equal(receipts.size, 1);
    cluster.advance(2 * minuteMs);
    assert.equal(receipts.size, 0);
  });
});
