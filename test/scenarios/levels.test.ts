import assert from 'node:assert/strict';
import { addressOf, SimCluster } from '../sim/cluster.js';
import type { SimNode } from '../sim/node.js';
import { suite } from '../support/suite.js';

function install(node: SimNode, knownLevel: number) {
  node.settings = { ...node.settings, knownLevel };
  node.restart();
}

const levels = ({ nodes }: SimCluster) => nodes.map(({ status }) => status.level);
const upgrade = (cluster: SimCluster) => cluster.reply(cluster.leader().call('upgradeCluster', {}));
const drain = { name: 'w1', reason: 'a new disk' };

suite('the feature level', (test) => {
  test('a cluster begins at the newest level that all its founders know', () => {
    assert.deepEqual(levels(SimCluster.formed()), [2, 2, 2]);
    for (const old of [0, 2]) {
      const cluster = new SimCluster();
      cluster.nodes.forEach((node, index) => install(node, index === old ? 1 : 2));
      cluster.settle();
      assert.deepEqual(levels(cluster), [1, 1, 1]);
    }
  });

  test('it rises only when asked, and only once every member has shown that it knows it', () => {
    const cluster = SimCluster.formed({ workers: 1, settings: { knownLevel: 1 } });
    const [c1, c2, c3] = cluster.nodes as [SimNode, SimNode, SimNode];
    install(c1, 2);
    cluster.settle();
    cluster.do('transferLeadership', { name: 'c1' });
    c3.kill();
    cluster.settle();
    assert.match(upgrade(cluster).error!.message, /c2 is too old, and knows only level 1, and c3 is not connected/);
    for (const node of [c2, c3]) install(node, 2);
    cluster.settle();
    assert.deepEqual(levels(cluster), [1, 1, 1]);
    const refusal = cluster.reply(cluster.client.call('drainWorker', drain)).error!;
    assert.match(refusal.message, /reason needs level 2.*`xce cluster upgrade`/);

    const running = cluster.submit({ command: ['sleep', '2000'] });
    assert.deepEqual([upgrade(cluster).value, upgrade(cluster).value], [{ level: 2 }, { level: 2 }]);
    assert.equal(cluster.finished(running).attempt, 1);
    const { drainReason, knownLevel } = cluster.do('drainWorker', drain);
    assert.deepEqual([drainReason, knownLevel, levels(cluster)], [drain.reason, 2, [2, 2, 2]]);
    assert.equal(cluster.do('resumeWorker', { name: 'w1' }).drainReason, null);
  });

  test('a controller that does not know it is neither added nor taken as a replacement', () => {
    const cluster = SimCluster.formed();
    const [leader, wiped] = cluster.roles();
    cluster.addNode('c4', { join: addressOf('c1'), knownLevel: 1 }).start();
    const added = cluster.reply(leader.call('addMember', { name: 'c4', address: addressOf('c4') }));
    assert.match(added.error!.message, /c4 knows only level 1, and this cluster is at level 2/);

    wiped.kill();
    wiped.disk.wipe();
    install(wiped, 1);
    cluster.advance(3000);
    assert.equal(wiped.status.clusterId, null);
    assert.match(leader.status.warnings.join(), new RegExp(`${wiped.name} runs a release that does not know level 2`));
    install(wiped, 2);
    cluster.settle(cluster.nodes.slice(0, 3));
  });
});
