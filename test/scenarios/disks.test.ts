import assert from 'node:assert/strict';
import { SimCluster } from '../sim/cluster.js';
import type { SimDisk } from '../sim/disk.js';
import { suite } from '../support/suite.js';

const job = { command: ['true'] };
const failures: Record<string, (disk: SimDisk) => void> = {
  ENOSPC: (disk) => (disk.isFull = true),
  EIO: (disk) => (disk.failsNextSync = true),
};

suite('failing disks', (test) => {
  test('a member opens its log again only once its last write has landed', () => {
    const cluster = SimCluster.formed();
    const [, follower] = cluster.roles();
    follower.disk.stall();
    cluster.submit();
    follower.controller.consensus.lifecycle.scope.fail(
      Object.assign(new Error('EMFILE'), { code: 'EMFILE', syscall: 'open' }),
    );
    cluster.advance(5000);
    assert.ok(!follower.disk.list().includes('probe'));
    follower.disk.repair();
    cluster.settle();
  });

  test('with no majority to give it a new log, a disk that keeps failing tries the old one again', () => {
    const cluster = SimCluster.formed({ size: 1 });
    const node = cluster.leader();
    for (let round = 0; round < 8; round++) {
      cluster.settle();
      node.disk.failsNextSync = true;
      node.call('submit', job);
      cluster.until('the fence', () => node.status.fenced);
    }
    cluster.advance(10_000);
    assert.notEqual(node.status.fenced, null);
    cluster.settle();
    assert.equal(node.status.healed!.oldFiles, null);
  });

  test('a disk that keeps failing, and not for lack of room, gets a new log', () => {
    const cluster = SimCluster.formed();
    const [, follower] = cluster.roles();
    for (let round = 0; round < 8; round++) {
      cluster.settle();
      follower.disk.failsNextSync = true;
      cluster.submit();
      cluster.until('the fence', () => follower.status.fenced);
    }
    cluster.settle();
    assert.match(follower.status.healed!.oldFiles!, /^\/data\/c\d\/aside-/);
  });

  for (const [code, fail] of Object.entries(failures)) {
    test(`after ${code} on every member they resume unaided, and say meanwhile where they stood`, () => {
      const cluster = SimCluster.formed();
      const confirmed = cluster.submit();
      const token = cluster.do('createToken', { owner: 'ada', role: 'viewer' });
      cluster.settle();
      const { clusterId, term } = cluster.leader().status;
      const doubtful = cluster.client.call('submit', job);
      for (let round = 0; round < 100; round++, cluster.advance(100)) for (const { disk } of cluster.nodes) fail(disk);
      for (const { status, controller } of cluster.nodes) {
        assert.deepEqual([status.clusterId, status.term, status.members.length], [clusterId, term, 3]);
        assert.ok(status.fenced?.includes(code) && controller.state.tokens.has(token.id));
      }

      for (const { disk } of cluster.nodes) disk.repair();
      const ids = [confirmed, cluster.reply(doubtful).value.id];
      cluster.settle();
      for (const { status } of cluster.nodes)
        assert.deepEqual([status.healed?.from.includes(code), status.healed?.oldFiles], [true, null]);
      for (const node of cluster.nodes) node.powerOff();
      for (const node of cluster.nodes) node.start();
      assert.deepEqual(
        cluster.do('listJobs', {}).jobs.map(({ id }) => id),
        ids,
      );
    });

    test(`after ${code} a follower is fenced and acknowledges nothing more`, () => {
      const cluster = SimCluster.formed();
      const [a, b, c] = cluster.roles();
      const confirmed = cluster.submit();
      c.kill();
      cluster.advance(1000);
      fail(b.disk);
      assert.equal(cluster.reply(a.call('submit', job)).error?.outcome, 'unknown');
      assert.match(b.status.fenced ?? '', new RegExp(`its disk failed: ${code}`));
      for (let round = 0; round < 20; round++, cluster.advance(500)) fail(b.disk);
      assert.equal(a.jobs().length, 1);

      b.disk.repair();
      a.kill();
      b.restart();
      c.start();
      assert.equal(cluster.do('getJob', { id: confirmed }).id, confirmed);
    });

    test(`after ${code} a lone controller restarts with no hand edits, and then outlasts a power cut`, () => {
      const cluster = SimCluster.formed({ size: 1 });
      const node = cluster.leader();
      cluster.submit();
      fail(node.disk);
      assert.equal(cluster.reply(node.call('submit', job)).error?.outcome, 'unknown');
      assert.equal(node.call('submit', job).error?.code, 'fenced');
      node.disk.repair();
      node.restart();
      const last = cluster.submit();
      node.powerOff();
      node.start();
      assert.equal(cluster.do('listJobs', {}).jobs.length, Number(last));
    });
  }

  test('a leader whose disk fills does not tell a step, or a job that calls, that the attempt has ended', () => {
    const [cluster, worker] = [SimCluster.formed({ workers: 1 }), 'w1'];
    const id = cluster.submit({ command: ['sleep', '60000'] });
    cluster.until('a running job', () => cluster.leader().controller.state.job(id)?.progress.state === 'running');
    const numbered = cluster.do('startStep', { id });
    const start = { command: ['sleep', '60000'], ranks: [0], size: 1, inputTo: [] };
    const { events } = cluster.do('callStep', { id, worker, ...numbered, start, taken: 0, waitMs: 100 });
    const leader = cluster.leader();
    const waiting = leader.call('callStep', { id, worker, ...numbered, taken: events.length, waitMs: 4000 });
    cluster.advance(100);
    assert.equal(waiting.result, undefined);

    leader.disk.isFull = true;
    leader.call('submit', job);
    cluster.until('the fence', () => leader.status.fenced);
    const caller = { owner: 'admin', role: 'user', tokenId: `job ${id} 1`, isJob: true } as const;
    for (const { result } of [waiting, leader.call('getJob', { id }, { caller })].map((call) => cluster.reply(call)))
      assert.ok(!result!.ok && result!.error.retriable, JSON.stringify(result));
  });

  test('a cluster still forms if the entry that founds it cannot be written at first', () => {
    for (const size of [1, 3]) {
      const cluster = new SimCluster({ size });
      const founder = cluster.nodes[0]!;
      for (const node of cluster.nodes) node.start();
      cluster.until('the founding', () => founder.status.lastLsn > 0);
      founder.disk.isFull = true;
      cluster.until('the fence', () => founder.status.fenced);
      founder.disk.repair();
      cluster.settle();
      assert.equal(cluster.submit(), '1');
    }
  });

  test('short writes are finished', () => {
    const cluster = SimCluster.formed();
    for (const { disk } of cluster.nodes) disk.writesShort = true;
    for (let count = 0; count < 20; count++) cluster.submit();
    for (const node of cluster.nodes) node.powerOff();
    for (const node of cluster.nodes) node.start();
    assert.equal(cluster.do('listJobs', {}).jobs.length, 20);
  });

  test('a power cut at any step keeps every confirmed job', () => {
    for (let steps = 0; steps < 150; steps++) {
      const cluster = SimCluster.formed({
        seed: steps,
        size: steps % 2 ? 1 : 3,
        settings: { snapshotEvery: steps % 3 ? 3 : null },
      });
      const leader = cluster.leader();
      const submits = Array.from({ length: 12 }, (_, index) => index).map((index) => {
        const holder = { id: '' };
        cluster.time.after(index * 1.5, () => {
          leader.call('submit', job).onReply = (result) => result.ok && (holder.id = result.value.id);
        });
        return holder;
      });
      const limit = cluster.time.steps + steps;
      cluster.until('that step', () => cluster.time.steps >= limit);
      for (const node of cluster.nodes) node.powerOff();
      const confirmed = submits.flatMap(({ id }) => id || []);
      cluster.advance(100);
      for (const node of cluster.nodes) node.start();
      cluster.settle();
      assert.deepEqual(
        leader
          .jobs()
          .slice(0, confirmed.length)
          .map(({ id }) => id),
        confirmed,
      );
      assert.deepEqual(cluster.logged('error', /./), []);
    }
  });

  test('a restart applies nothing beyond its watermark', () => {
    const cluster = SimCluster.formed();
    const [a] = cluster.roles();
    cluster.submit();
    cluster.isolate(a.name);
    a.call('submit', job);
    cluster.advance(2000);
    const { lastLsn } = a.status;
    a.restart();
    cluster.advance(1000);
    assert.deepEqual([a.status.lastLsn, a.status.appliedLsn, a.jobs().length], [lastLsn, lastLsn - 1, 1]);
    assert.deepEqual(a.status.recovery, { log: 'CLEAN', state: 'CLEAN' });
  });

  test("a controller refuses another's directory, naming both", () => {
    const cluster = SimCluster.formed();
    const node = cluster.nodes[1]!;
    node.kill();
    node.settings = { ...node.settings, name: 'c3' };
    assert.throws(() => node.start(), /belongs to the controller c2, not to c3/);
  });
});
