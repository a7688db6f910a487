import assert from 'node:assert/strict';
import { addressOf, SimCluster } from '../sim/cluster.js';
import type { SimNode } from '../sim/node.js';
import { alterState } from '../sim/tamper.js';
import { suite } from '../support/suite.js';

const mebibyte = 1024 * 1024;
const bulky = (bytes: number) => ({ command: ['true'], env: { PADDING: 'x'.repeat(bytes) } });
const modeOf = (leader: SimNode, { name }: SimNode) => leader.status.members.find(({ id }) => id === name)?.mode;

/** A write and its sync take this long together. */
function slowDisk({ disk }: SimNode, commitMs: number) {
  disk.latencyMs = { low: 0.45 * commitMs, high: 0.55 * commitMs };
}

suite('liveness under rare conditions', (test) => {
  test('a follower that hears late from a connection its leader has given up still catches up', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    slowDisk(b, 40);
    cluster.network.bytesPerMs.set(b.name, 1000);
    for (let count = 0; count < 40; count++) cluster.reply(a.call('submit', bulky(20_000)));
    cluster.network.closeAt(a.name, b.name);
    cluster.network.bytesPerMs.delete(b.name);
    cluster.advance(30_000);
    c.kill();
    cluster.advance(30_000);
    const { error } = cluster.reply(a.call('submit', bulky(1)));
    assert.deepEqual([modeOf(a, b), error?.code], ['streaming', undefined]);
  });

  test("a follower that fences itself while it syncs a new leader's probe still heals", () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    slowDisk(b, 150);
    alterState(b);
    cluster.reply(a.call('transferLeadership', { name: c.name }));
    cluster.until('the fence', () => b.status.fenced);
    for (let count = 0; count < 60; count++) {
      cluster.submit();
      cluster.advance(1000);
    }
    assert.deepEqual([modeOf(c, b), b.status.fenced], ['streaming', null]);
  });

  test('a follower that returns to an entry it cannot apply is sent a snapshot', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    cluster.advance(1000);
    b.kill();
    cluster.do('createQueue', { name: 'night' });
    b.start();
    cluster.until('its replay', () => b.status.recovery.state);
    b.controller.state.queues.put = () => assert.fail('this build is too old for the entry');
    cluster.until('the fence', () => b.status.fenced);
    cluster.advance(60_000);
    assert.deepEqual([modeOf(a, b), b.status.fenced], ['streaming', null]);
  });

  for (const commitMs of [1200, 4000]) {
    test(`disks that take ${commitMs} ms a write, short of a stall, still elect a leader`, () => {
      const cluster = SimCluster.formed();
      const a = cluster.leader();
      for (const node of cluster.nodes) slowDisk(node, commitMs);
      a.restart();
      cluster.leader(cluster.nodes, 300_000);
    });
  }

  test('a candidate with a quick disk waits for voters with slow ones', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    cluster.isolate(c.name);
    cluster.submit();
    a.kill();
    slowDisk(c, 3000);
    cluster.heal();
    assert.equal(cluster.leader([b, c], 300_000), b);
  });

  test('a submit of the largest size commits over 100 Mbit/s links, and deposes nobody', () => {
    const cluster = SimCluster.formed();
    const { term } = cluster.leader().status;
    for (const { name } of cluster.nodes) cluster.network.bytesPerMs.set(name, 12_500);
    const lines = Array.from({ length: 16_000 }, () => 'x'.repeat(1000));
    const submit = cluster.client.call('submit', { command: ['true'], array: { lines } });
    cluster.advance(15_000);
    assert.deepEqual([submit.result?.ok, cluster.leader().status.term], [true, term]);
  });

  test('a leader whose disk falls ever further behind refuses writes or steps down', () => {
    const cluster = SimCluster.formed();
    const a = cluster.leader();
    slowDisk(a, 900);
    const { store } = a.controller.consensus.lifecycle.replica!;
    for (let count = 0; count < 100; count++) {
      if (!cluster.reply(a.call('submit', bulky(mebibyte / 1.1))).result?.ok) return;
      cluster.advance(50);
    }
    const unwrittenMiB = Math.round(store.log.bytesAfter(store.durableLsn) / mebibyte);
    assert.ok(unwrittenMiB <= 48, `${unwrittenMiB} MiB wait for the disk; warnings: [${a.status.warnings.join()}]`);
  });

  test('a follower whose disk hangs counts towards no quorum', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    b.disk.stall();
    cluster.submit();
    cluster.advance(30_000);
    const removal = cluster.reply(a.call('removeMember', { name: c.name }));
    c.kill();
    cluster.advance(30_000);
    const submit = cluster.reply(a.call('submit', bulky(1)));
    assert.deepEqual([removal.error?.code, submit.error?.code], ['conflict', 'no_quorum']);
  });

  test('a divergent voter does not block a member that has not heard of its own promotion', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    const isVoterAt = ({ status }: SimNode) => status.members.find(({ id }) => id === c.name)?.voter;
    c.kill();
    c.disk.wipe();
    c.start();
    cluster.until('its replacement', () => isVoterAt(a) === false);
    cluster.until('its promotion', () => isVoterAt(a));
    cluster.cut(a, c);
    cluster.advance(50);
    a.powerOff();
    b.controller.consensus.lifecycle.replica!.scope.diverge('it was altered');
    assert.deepEqual([isVoterAt(b), isVoterAt(c)], [true, false]);
    cluster.leader([c], 60_000);
  });

  test('a key that one membership change has used does not confirm another', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    cluster.addNode('c4', { join: addressOf('c1') }).start();
    cluster.do('addMember', { name: 'c4', address: addressOf('c4') }, { key: 'swap' });
    cluster.settle();
    const removal = cluster.reply(a.call('removeMember', { name: b.name }, { key: 'swap' }));
    assert.equal(removal.result?.ok, modeOf(a, b) === undefined);
  });

  test('a member that is sent the entry that removes it still learns that it has been removed', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    a.call('submit', bulky(1));
    cluster.reply(a.call('removeMember', { name: b.name }));
    cluster.advance(5000);
    assert.equal(modeOf(b, b), undefined);
    assert.match(b.status.warnings.join(), /has been removed/);
  });
});
