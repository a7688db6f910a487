import assert from 'node:assert/strict';
import { SimCluster } from '../sim/cluster.js';
import type { SimNode } from '../sim/node.js';
import { alterSnapshot, alterState, filesOf } from '../sim/tamper.js';
import { suite } from '../support/suite.js';

const job = { command: ['true'] };

function withHistory(size = 3) {
  const cluster = SimCluster.formed({ size, settings: { snapshotEvery: 20 } });
  for (let count = 0; count < 50; count++) cluster.submit({ command: ['original'] });
  cluster.settle();
  cluster.advance(1000);
  return cluster;
}

const asideFiles = (node: SimNode) => node.disk.list().filter((name) => name.startsWith('aside-'));
const lastSegment = (node: SimNode) => filesOf(node, '.wal').at(-1)!;

/** Fails the test if `node` ever stands or leads while it is fenced. */
function forbidLeading(cluster: SimCluster, node: SimNode) {
  cluster.onStep = (stepped) => {
    if (stepped === node && node.status.fenced) assert.match(node.status.role, /follower|learner/);
  };
}

function healsWhileWritesGoOn(cluster: SimCluster, node: SimNode) {
  forbidLeading(cluster, node);
  node.start();
  const leader = cluster.leader();
  for (let count = 0; count < 100; count++) {
    assert.ok(cluster.reply(leader.call('submit', job)).value);
    cluster.advance(20);
  }
  cluster.settle();
  assert.equal(node.jobs().length, 150);
}

const corruptions: Record<string, (node: SimNode) => void> = {
  'a flipped byte mid-log': (node) => node.disk.flipByte(lastSegment(node), 400),
  'a missing segment': (node) => node.disk.overwrite(lastSegment(node)),
  'a bad snapshot': (node) => node.disk.flipByte(filesOf(node, '.snap')[0]!, 900),
  'a missing identity': (node) => node.disk.overwrite('identity.json'),
};

suite('verdicts, fences and healing', (test) => {
  for (const [name, corrupt] of Object.entries(corruptions)) {
    test(`${name} fences a follower, which returns as a new incarnation with its files kept aside`, () => {
      const cluster = withHistory();
      const [, b] = cluster.roles();
      b.kill();
      corrupt(b);
      const files = b.disk.list();
      healsWhileWritesGoOn(cluster, b);
      assert.equal(b.status.recovery.log, 'CORRUPT');
      assert.equal(cluster.logged('error', /CORRUPT: .* in \S+ at offset \d+/, b.name).length, 1);
      assert.deepEqual(
        asideFiles(b).map((path) => path.split('/')[1]),
        files,
      );
    });
  }

  test('a torn tail is trimmed and reported, with no fence', () => {
    const cluster = withHistory();
    const [, b] = cluster.roles();
    b.kill();
    b.disk.overwrite(lastSegment(b), Buffer.concat([b.disk.contents(lastSegment(b)), Buffer.alloc(100)]));
    healsWhileWritesGoOn(cluster, b);
    assert.deepEqual([b.status.recovery, cluster.logged('error', /./)], [{ log: 'TRUNCATED', state: 'CLEAN' }, []]);
  });

  test('a wiped follower replaces its old self, and until then its vote counts for nothing', () => {
    const cluster = withHistory();
    const [a, b, c] = cluster.roles();
    cluster.isolate(c.name);
    const id = cluster.reply(a.call('submit', job)).value.id;
    a.kill();
    b.kill();
    b.disk.wipe();
    b.start();
    cluster.heal();
    cluster.advance(10_000);
    assert.equal(cluster.findLeader(), undefined);
    a.start();
    cluster.settle();
    assert.equal(b.jobs().at(-1)?.id, id);
  });

  test('a corrupt node touches no file until the removal of its old self has committed', () => {
    const cluster = withHistory();
    const [, b, c] = cluster.roles();
    b.kill();
    c.disk.stall();
    corruptions['a flipped byte mid-log']!(b);
    const files = structuredClone(b.disk.durableFiles());
    b.start();
    cluster.advance(20_000);
    assert.deepEqual(structuredClone(b.disk.durableFiles()), files);
    c.disk.repair();
    cluster.settle();
  });

  test('a follower whose disk failed rejoins once the disk works', () => {
    const cluster = withHistory();
    const [, b] = cluster.roles();
    b.disk.isFull = true;
    cluster.submit();
    cluster.advance(20_000);
    assert.match(b.status.fenced ?? '', /ENOSPC/);
    b.disk.repair();
    cluster.settle();
  });

  test('an altered snapshot is DIVERGENT, still after another restart, and heals; members that differ otherwise agree', () => {
    const cluster = withHistory();
    const [a, b, c] = cluster.roles();
    c.skew = { rate: 1.02, offsetMs: 86_400_000 };
    c.settings = { ...c.settings, snapshotEvery: 7, vcpus: 3, maxJobs: 10_000 };
    c.restart();
    b.kill();
    alterSnapshot(b, 'original', 'tampered');
    cluster.isolate(b.name);
    for (let restarts = 0; restarts < 2; restarts++) {
      b.start();
      cluster.advance(3000);
      assert.deepEqual(b.status.recovery, { log: 'CLEAN', state: 'DIVERGENT' });
      assert.equal(b.call('listJobs', {}, { stale: true }).error?.code, 'fenced');
      b.kill();
    }
    cluster.heal();
    healsWhileWritesGoOn(cluster, b);
    assert.ok(asideFiles(b).some((name) => b.disk.contents(name).includes('tampered')));
    assert.deepEqual([cluster.logged('error', /./, a.name), cluster.logged('error', /./, c.name)], [[], []]);
  });

  const faultyReplays = {
    drops: () => {},
    alters: (put: (row: object) => void, row: object) => put({ ...row, owner: 'nobody' }),
  };
  for (const [name, fault] of Object.entries(faultyReplays)) {
    test(`a replay that ${name} one mutation is DIVERGENT`, () => {
      const cluster = withHistory(1);
      const node = cluster.leader();
      node.restart();
      const { jobs } = node.controller.state;
      const put = jobs.put.bind(jobs) as (row: object) => void;
      jobs.put = (row) => (row.id === 45 ? fault(put, row) : put(row));
      cluster.advance(2000);
      assert.deepEqual([node.status.recovery.state, node.status.role], ['DIVERGENT', 'follower']);
      assert.equal(cluster.logged('error', /DIVERGENT: at LSN 53/).length, 1);
    });
  }

  test('a power cut at any step of a snapshot install leaves the node DIVERGENT or CLEAN, and CLEAN once acknowledged', () => {
    const seen = new Set<string>();
    for (let steps = 0; steps < 24; steps++) {
      const cluster = withHistory();
      const [, b] = cluster.roles();
      let isAcknowledged = false;
      cluster.network.onSend = (_from, _to, _channel, text) => (isAcknowledged ||= text.includes('snapshotInstalled'));
      b.kill();
      alterSnapshot(b, 'original', 'tampered');
      b.start();
      cluster.until('the transfer', () => filesOf(b, '.snap').length > 1);
      const limit = cluster.time.steps + 2 * steps;
      cluster.until('that step', () => cluster.time.steps >= limit);
      b.powerOff();
      const wasAcknowledged = isAcknowledged;
      b.start();
      cluster.settle();
      seen.add(`${wasAcknowledged} ${b.status.recovery.state}`);
    }
    assert.ok(seen.has('true CLEAN') && seen.has('false DIVERGENT') && !seen.has('true DIVERGENT'), [...seen].join());
  });

  test('when only a divergent voter has the last entry, another is elected with it', () => {
    const cluster = withHistory();
    const [a, b, c] = cluster.roles();
    cluster.isolate(c.name);
    const { id } = cluster.reply(a.call('submit', job)).value;
    a.powerOff();
    b.kill();
    alterSnapshot(b, 'original', 'tampered');
    b.start();
    cluster.network.heal((from, to) => ![from, to].includes(a.name));
    assert.equal(cluster.leader(), c);
    assert.equal(cluster.do('getJob', { id }).id, id);
    cluster.settle([b, c]);
  });

  for (const victim of ['leader', 'follower']) {
    test(`a running ${victim} whose digest differs from a majority's fences itself, and heals`, () => {
      const cluster = SimCluster.formed();
      const node = cluster.roles()[victim === 'leader' ? 0 : 1];
      forbidLeading(cluster, node);
      alterState(node);
      cluster.submit();
      cluster.until('the fence', () => node.status.fenced, 10_000);
      cluster.settle();
      assert.equal(cluster.do('listQueues', {}).queues[0]?.priority, 0);
      assert.equal(cluster.logged('error', /is fenced/).length, 1);
    });
  }

  test('with no majority either way, all raise an alarm and none fences', () => {
    const cluster = SimCluster.formed();
    cluster.nodes.forEach((node, index) => alterState(node, index + 1));
    cluster.submit();
    cluster.advance(10_000);
    for (const { status } of cluster.nodes)
      assert.deepEqual([status.fenced, /disagree/.test(status.warnings.join())], [null, true]);
  });

  test('a committed entry of an unknown type fences its nodes, which stay alive', () => {
    const cluster = SimCluster.formed();
    cluster
      .leader()
      .controller.consensus.lifecycle.replica!.role!.leadership!.append('data', '{"type":"fromTheFuture"}');
    cluster.advance(5000);
    for (const node of cluster.nodes.filter(({ status }) => status.committedLsn === status.lastLsn)) {
      assert.match(node.status.fenced ?? '', /fromTheFuture, is unknown/);
      assert.equal(node.call('submit', job).error?.code, 'fenced');
    }
    assert.ok(cluster.logged('error', /fromTheFuture/).length > 0);
    assert.equal(cluster.findLeader(), undefined);
  });
});
