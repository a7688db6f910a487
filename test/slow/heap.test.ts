// What passes through a controller leaves nothing behind. The baseline is taken once every bounded buffer is full.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { WebSocket } from 'ws';
import { connect } from '../../src/client/index.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

const slow = { timeoutMs: 600_000 };
const probe = new URL('../support/heap-probe.mjs', import.meta.url);

const start = (context: TestContext) =>
  ProcessCluster.start(context, {
    size: 1,
    workers: 0,
    env: { NODE_OPTIONS: `--expose-gc --import ${probe}` },
    controllerFlags: ['--retention', '1ms', '--snapshot-every', '5000'],
  });

async function heapBytes(cluster: ProcessCluster): Promise<number> {
  const readings = () => cluster.logLines('c1').filter((line) => 'heapUsed' in line);
  const { length } = readings();
  cluster.process('c1').child.kill('SIGUSR2');
  return (await eventually('a reading of the heap', () => readings()[length])).heapUsed;
}

async function repeat(times: number, inFlight: number, act: () => Promise<unknown>) {
  await Promise.all(
    Array.from({ length: inFlight }, async () => {
      while (times-- > 0) await act();
    }),
  );
}

/** Keys outlive their jobs by an hour, which each reading skips. */
function returnsTo(cluster: ProcessCluster, baseline: number, slackBytes: number) {
  return eventually('the heap to return to its baseline', async () => {
    const growth = (await heapBytes(cluster)) - baseline;
    assert.ok(growth < slackBytes, `it has grown by ${growth} bytes`);
    return true;
  });
}

suite('the heap', (test) => {
  test(
    'returns to its baseline after 200,000 commits and their purges',
    async (context) => {
      const cluster = await start(context);
      const xce = await cluster.client();
      const purged = () =>
        eventually('the last purge', async () => {
          await heapBytes(cluster);
          const { lastLsn } = await cluster.status('c1');
          const { events } = (await cluster.http('c1', 'GET /v1/events?waitMs=1500')).body;
          return events.length === 0 && (await cluster.status('c1')).lastLsn === lastLsn;
        });
      const churn = async (jobs: number) => {
        await repeat(jobs, 256, async () => {
          const { id } = await xce.submit({ command: ['true'] });
          // It may be purged before the answer is made.
          await xce.cancel(id).catch((error) => assert.equal(error.code, 'gone'));
        });
        await purged();
        // The purges of all those keys are megabytes of log, which stays in memory until later snapshots cover it.
        await repeat(15_000, 256, () => xce.openQueue('default'));
        await purged();
      };
      await churn(60_000);
      const baseline = await heapBytes(cluster);
      await churn(100_000);
      await returnsTo(cluster, baseline, 4_000_000);
    },
    slow,
  );

  test(
    'returns to its baseline after 5,000 reconnects of a client, and of a worker',
    async (context) => {
      const cluster = await start(context);
      const hello = {
        type: 'hello',
        versions: { min: 1, max: 1 },
        name: 'w',
        incarnation: 'i',
        startedAt: 0,
        clusterId: null,
      };
      const reconnect = async () => {
        const xce = await connect({ controllers: cluster.addresses, token: cluster.token });
        await xce.listQueues();
        await xce.close();
        const socket = new WebSocket(`ws://${cluster.address('c1')}/v1/worker`, {
          headers: { authorization: `Bearer ${cluster.token}` },
        });
        await once(socket, 'open');
        socket.send(JSON.stringify({ ...hello, capacity: { cpus: 1 }, attempts: [] }));
        assert.match(String((await once(socket, 'message'))[0]), /welcome/);
        socket.close();
        await once(socket, 'close');
      };
      await repeat(2000, 1, reconnect);
      const baseline = await heapBytes(cluster);
      await repeat(5000, 1, reconnect);
      await returnsTo(cluster, baseline, 1_000_000);
    },
    slow,
  );
});
