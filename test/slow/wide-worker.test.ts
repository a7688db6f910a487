import assert from 'node:assert/strict';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { tally } from '../support/tally.js';

suite('a worker with 384 CPUs', (test) => {
  test('an array with a 950 KB script causes no election', async (context) => {
    const cluster = await ProcessCluster.start(context, { workerFlags: ['--cpus', '384'] });
    const xce = await cluster.client();
    const tasks = tally(cluster.folder, 'tasks', 'exit');
    const { term } = await cluster.status(await cluster.leader());
    const script = `#!/bin/sh\n${tasks.line}\n# ${'x'.repeat(950_000)}\n`;
    const { id } = await xce.submit({ script, array: { range: '1-768' } });
    assert.equal((await xce.wait(id)).tasks!.done, 768);
    tasks.assertEachRanOnce(768);
    for (const name of cluster.controllers) assert.equal((await cluster.status(name)).term, term);
  });
});
