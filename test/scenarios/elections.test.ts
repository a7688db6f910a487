import assert from 'node:assert/strict';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const job = { command: ['true'] };

suite('elections and partitions', (test) => {
  test('one cut link changes no term, and a killed leader is then replaced at once', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    const { term } = a.status;
    cluster.cut(a, c);
    for (let round = 0; round < 24; round++) {
      cluster.submit();
      cluster.advance(1000);
    }
    cluster.heal();
    cluster.settle();
    assert.deepEqual(
      cluster.nodes.map(({ status }) => status.term),
      [term, term, term],
    );
    a.kill();
    assert.equal(cluster.leader([b, c], 100).status.term, term + 1);
  });

  test("one follower's closed socket deposes nobody", () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    const { term } = a.status;
    cluster.network.closeAt(b.name, a.name);
    cluster.advance(15_000);
    cluster.settle();
    assert.deepEqual([cluster.leader(), b.status.term], [a, term]);
  });

  test('a leader that can send but not hear answers its submits and steps down', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    for (const { name } of [b, c]) cluster.network.cut(name, a.name);
    assert.equal(cluster.reply(a.call('submit', job), 600).error?.outcome, 'unknown');
    cluster.leader([b, c], 3000);
    assert.notEqual(a.status.role, 'leader');
    assert.ok(cluster.submit());
  });

  test('a leader whose sync hangs gives up its role, says why, and stands again only once it has recovered', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    a.disk.stall();
    cluster.submit();
    const successor = cluster.leader([b, c], 8000);
    assert.match(a.status.warnings.join(), /disk has stalled/);
    successor.kill();
    cluster.advance(5000);
    assert.equal(a.status.role, 'follower');
    a.disk.repair();
    cluster.settle();
    assert.deepEqual(a.status.warnings, []);
  });

  test('an overwritten entry is never shown or launched, and its replacement is acknowledged only once synced', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const [a, b, c] = cluster.roles();
    cluster.isolate(a.name);
    a.disk.stall();
    const lost = a.call('submit', { command: ['X'] });
    const { lastLsn, term } = a.status;
    const leader = cluster.leader([b, c]);
    const kept = cluster.reply(leader.call('submit', { command: ['Y'] })).value;
    cluster.heal();
    cluster.until('the overwrite', () => a.controller.consensus.lifecycle.replica!.store.log.last.term > term);
    const ackedByA = () => leader.status.members.find(({ id }) => id === a.name)!.ackedLsn!;
    const syncs = a.disk.syncs;
    a.disk.repair();
    cluster.until("X's sync", () => a.disk.syncs > syncs);
    a.disk.stall();
    cluster.advance(300);
    assert.ok(ackedByA() < lastLsn);
    a.disk.repair();
    cluster.finished(kept.id);
    cluster.settle();
    assert.equal(lost.error?.outcome, 'unknown');
    assert.deepEqual(
      [a.jobs().map(({ name }) => name), cluster.executions.map(({ command }) => command)],
      [['Y'], [['Y']]],
    );
  });

  test('a deposed leader that has not noticed serves no linearizable read', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    a.pause();
    cluster.isolate(a.name);
    const { id } = cluster.reply(cluster.leader([b, c]).call('submit', job)).value;
    const read = a.call('getJob', { id });
    a.resume();
    assert.match(cluster.reply(read).error!.code, /no_quorum|no_leader/);
  });

  test('a new leader holds requests until its no-op is applied', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    const id = cluster.submit();
    a.kill();
    const elected = cluster.until('a winner', () => [b, c].find(({ status }) => status.role === 'leader'));
    const [read, write] = [elected.call('getJob', { id }), elected.call('submit', job)];
    assert.deepEqual([read.result, write.result], [undefined, undefined]);
    assert.deepEqual([cluster.reply(read).value.id, cluster.reply(write).value.id], ['1', '2']);
  });

  test('a frozen follower wakes without starting an election', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    const { term } = a.status;
    b.pause();
    cluster.advance(5000);
    b.resume();
    cluster.settle();
    assert.equal(b.status.term, term);
  });

  for (const size of [3, 5]) {
    test(`${size} members that start at one instant form one cluster, whichever step the founder crashes at`, () => {
      let isFormed = false;
      for (let steps = 0; !isFormed; steps++) {
        const cluster = new SimCluster({ size, seed: steps });
        const founder = cluster.nodes[0]!;
        const ids = new Set<string | null>();
        let taken = 0;
        cluster.onStep = (node) => {
          if (node === founder) taken++;
          if (node !== founder || node.status.role === 'leader') ids.add(node.status.clusterId);
        };
        for (const node of cluster.nodes) node.start();
        cluster.until('that step', () => taken >= steps);
        isFormed = founder.status.appliedLsn >= 2;
        founder.powerOff();
        cluster.advance(steps % 2 === 0 ? 1 : 2000);
        founder.start();
        cluster.settle();
        ids.delete(null);
        assert.deepEqual([...ids], [founder.status.clusterId], `after ${steps} steps`);
      }
    });
  }

  test('no cluster forms until all are present', () => {
    const cluster = new SimCluster();
    const [c1, c2, c3] = cluster.nodes;
    for (const node of [c1!, c2!]) node.start();
    cluster.advance(5000);
    assert.equal(c1!.status.clusterId, null);
    assert.match(c1!.status.warnings.join(), /waiting for c3/);
    c3!.start();
    cluster.settle();
  });
});
