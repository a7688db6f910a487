import assert from 'node:assert/strict';
import { ProcessCluster } from '../support/process-cluster.js';
import { slowLinkTo } from '../support/slow-link.js';
import { suite } from '../support/suite.js';

const spec = { command: ['true'], hold: true, array: { lines: Array<string>(8000).fill('x'.repeat(1000)) } };

suite('a controller behind a slow link', (test) => {
  test('takes an 8 MB submit from a client at 250 kB/s, and over HTTP at 80 kB/s', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const link = await slowLinkTo(context, cluster.address('c1'), 250_000);
    // Slow enough to pass Node's own deadline for a request, which it checks only twice a minute.
    const slower = await slowLinkTo(context, cluster.address('c1'), 80_000);
    const client = await cluster.client({ controllers: [link.address] });
    const headers = { authorization: `Bearer ${cluster.token}` };
    const [{ id }, response] = await Promise.all([
      client.submit(spec),
      fetch(`http://${slower.address}/v1/jobs`, { method: 'POST', headers, body: JSON.stringify(spec) }),
    ]);
    assert.deepEqual([id, link.connections, response.status], ['1', 1, 201]);
  });
});
