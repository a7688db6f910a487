import assert from 'node:assert/strict';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';
import { Ledger } from '../support/ledger.js';

const job = { command: ['true'] };
const hourMs = 3_600_000;

suite('snapshots and retention', (test) => {
  test('a row of many megabytes, with surrogate pairs at every cut, is logged, snapshotted and sent whole', () => {
    const cluster = SimCluster.formed({ settings: { snapshotEvery: 1 } });
    const [, , late] = cluster.roles();
    late.kill();
    const lines = ['😀'.repeat(1_200_000), '😀'.repeat(1_200_000)];
    const id = cluster.submit({ command: ['true'], array: { lines } });
    cluster.advance(1000);
    late.start();
    cluster.settle();
    for (const node of cluster.nodes) node.restart();
    cluster.settle();
    for (const node of cluster.nodes) {
      assert.deepEqual(node.status.recovery, { log: 'CLEAN', state: 'CLEAN' });
      assert.ok(node.call('getJob', { id: `${id}_2` }, { stale: true }).value.line === lines[1]);
    }
  });

  test('a watcher that has missed no event keeps its place across a snapshot and a crash of all', () => {
    const cluster = SimCluster.formed({ settings: { snapshotEvery: 1 } });
    const { lsn } = cluster.do('submit', { command: ['true'] });
    cluster.advance(7000);
    assert.ok(cluster.nodes.every(({ status }) => status.snapshotLsn > lsn));
    for (const node of cluster.nodes) node.powerOff();
    for (const node of cluster.nodes) node.start();
    const id = cluster.submit();
    assert.deepEqual(
      cluster.do('listEvents', { from: lsn + 1 }).events.map((event) => 'id' in event && event.id),
      [id],
    );
    assert.equal(cluster.reply(cluster.client.call('listEvents', { from: lsn })).error?.code, 'cursor_expired');
  });

  test('an old leader with stray entries catches up over a slow link, under load, in one transfer', () => {
    const cluster = SimCluster.formed({ settings: { snapshotEvery: 50 } });
    const [a, b, c] = cluster.roles();
    cluster.isolate(a.name);
    for (let count = 0; count < 10; count++) a.call('submit', { command: ['stray'] });
    cluster.advance(11_000);
    const leader = cluster.leader([b, c]);
    for (let count = 0; count < 200; count++) cluster.reply(leader.call('submit', { script: 'x'.repeat(5000) }));
    assert.ok(cluster.logged('info', /compacted/, leader.name).length >= 2);
    cluster.network.bytesPerMs.set(a.name, 200);
    cluster.heal();
    for (let count = 0; count < 400; count++) {
      assert.ok(cluster.reply(leader.call('submit', job)).value);
      cluster.advance(25);
    }
    cluster.settle();
    assert.equal(cluster.logged('info', /installed a snapshot/).length, 1);
    assert.ok(a.jobs().every(({ name }) => name !== 'stray'));
  });

  test('between snapshots applied entries leave memory, unless an absent member needs them', () => {
    const cluster = SimCluster.formed({ settings: { snapshotEvery: 1000 } });
    const [leader, follower, absent] = cluster.roles();
    const heldMiB = ({ controller }: typeof leader) =>
      controller.consensus.lifecycle.replica!.store.log.bytesAfter(0) / 2 ** 20;
    const submitMiB = (count: number) => {
      while (count-- > 0) cluster.submit({ script: 'x'.repeat(1_000_000) });
      cluster.advance(500);
    };
    absent.kill();
    submitMiB(12);
    assert.ok(heldMiB(leader) > 11 && heldMiB(follower) < 10);
    absent.start();
    cluster.settle();
    submitMiB(5);
    assert.ok(heldMiB(leader) < 10);
    for (const node of cluster.nodes) node.restart();
    cluster.settle();
    assert.deepEqual(cluster.logged('info', /snapshot/), []);
    for (const node of cluster.nodes) assert.equal(node.jobs().length, 17);
  });

  test('a key outlasts a snapshot and a restart', () => {
    const cluster = SimCluster.formed({ workers: 1, settings: { snapshotEvery: 5 } });
    const [a, b, c] = cluster.roles();
    for (const { disk } of [b, c]) disk.stall();
    assert.equal(cluster.reply(a.call('submit', job, { key: 'k' })).error?.code, 'commit_timeout');
    for (const { disk } of [b, c]) disk.repair();
    for (let count = 0; count < 10; count++) cluster.finished(cluster.submit());
    for (const node of cluster.nodes) node.restart();
    assert.equal(cluster.submit(job, { key: 'k' }), '1');
    assert.ok(cluster.leader().status.snapshotLsn > 10);
    cluster.advance(1000);
    assert.deepEqual(cluster.executionsOf('1'), [1]);
  });

  test('disk use and replay follow the state, not the history', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1, settings: { snapshotEvery: 100, retentionMs: 1 } });
    const node = cluster.leader();
    for (let count = 0; count < 400; count++) cluster.finished(cluster.submit({ script: 'x'.repeat(50_000) }));
    cluster.advance(2000);
    for (let count = 0; count < 300; count++) cluster.do('pauseQueue', { name: 'default' });
    assert.ok([...node.disk.durableFiles().values()].reduce((sum, bytes) => sum + bytes.length, 0) < 400_000);
    node.restart();
    assert.ok(node.status.lastLsn - node.status.snapshotLsn < 110);
  });

  test('finished jobs are purged by age, and their ids are never used again', () => {
    const cluster = SimCluster.formed({ workers: 1, settings: { retentionMs: 10_000 } });
    const [held, done] = [cluster.submit({ ...job, hold: true }), cluster.submit({ ...job, env: { A: 'b' } })];
    cluster.advance(9000);
    assert.equal(cluster.do('getJob', { id: done }).state, 'done');
    cluster.advance(2000);
    assert.throws(() => cluster.do('getJob', { id: done }), /purged/);
    for (const node of cluster.nodes) node.restart();
    cluster.settle();
    for (const node of cluster.nodes)
      assert.deepEqual([node.jobs().map(({ id }) => id), node.controller.state.environments.size], [[held], 0]);
    assert.equal(cluster.submit(), '3');
  });

  test('near the record limit the oldest finished jobs go, and at it submits are refused by name', () => {
    const cluster = SimCluster.formed({ size: 1, settings: { maxJobs: 20 } });
    const ids = Array.from({ length: 20 }, (_, index) => cluster.submit(job, { key: `k${index}` }));
    assert.match(cluster.leader().call('submit', job).error?.message ?? '', /--max-jobs/);
    assert.equal(cluster.submit(job, { key: 'k3' }), '4');
    for (const id of ['9', '2', '5']) cluster.do('cancel', { id });
    cluster.advance(11_000);
    assert.deepEqual(
      cluster
        .leader()
        .jobs()
        .map(({ id }) => id),
      ids.filter((id) => id !== '9' && id !== '2'),
    );
  });

  test("a purged job's key lives out its hour", () => {
    const ledger = new Ledger();
    const id = ledger.submit({ name: 'a', env: { A: '1' } }, { key: 'k' });
    ledger.request({ type: 'jobCancel', id, isAdmin: false });
    ledger.apply({ type: 'purge', jobs: [1], receipts: [] });
    ledger.now += hourMs - 1;
    ledger.apply({ type: 'purge', jobs: [], receipts: ['admin k'] });
    assert.deepEqual([ledger.state.jobs.size, ledger.submit({ name: 'a' }, { key: 'k' })], [0, id]);
    assert.throws(() => ledger.submit({ name: 'b' }, { key: 'k' }), /different request/);
    ledger.now += 1;
    ledger.apply({ type: 'purge', jobs: [], receipts: ['admin k'] });
    assert.equal(ledger.submit({ name: 'b' }, { key: 'k' }), '2');
  });

  test('a lone controller frozen for two graces loses no worker', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 2 });
    const node = cluster.leader();
    const id = cluster.submit({ command: ['sleep', '100000'] });
    node.pause();
    cluster.advance(60_000);
    node.resume();
    assert.equal(cluster.finished(id).state, 'done');
    assert.deepEqual(cluster.logged('warn', /is lost/), []);
  });
});
