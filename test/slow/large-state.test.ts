import assert from 'node:assert/strict';
import { constants } from 'node:buffer';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

suite('a large state', (test) => {
  test(
    "a state larger than V8's longest string is snapshotted, restarted from and sent",
    () => {
      const cluster = SimCluster.formed({ size: 1, settings: { snapshotEvery: 545 } });
      const a = cluster.leader();
      const script = 'x'.repeat(1_000_000);
      for (let count = 0; count < 550; count++) cluster.reply(a.call('submit', { script }));
      cluster.until('the snapshot', () => cluster.logged('info', /compacted/).length > 0);
      assert.ok(
        (cluster.logged('info', /compacted/)[0]!.fields as { bytes: number }).bytes > constants.MAX_STRING_LENGTH,
      );
      a.settings = { ...a.settings, join: 'c2:7401' };
      a.restart();
      cluster.addNode('c2', { join: a.settings.address }).start();
      cluster.do('addMember', { name: 'c2', address: 'c2:7401' });
      cluster.settle();
      assert.deepEqual([a.status.recovery.state, cluster.nodes[1]!.controller.state.jobs.size], ['CLEAN', 550]);
    },
    { timeoutMs: 200_000 },
  );
});
