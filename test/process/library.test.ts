// What the client promises to programs, on a real cluster.
import assert from 'node:assert/strict';
import { createConnection } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { parseAddress } from '../../src/protocol/address.js';
import { eventually } from '../support/eventually.js';
import { clusterSuite } from './cluster-suite.js';

const held = { command: ['true'], hold: true };

clusterSuite('the client library', {}, (test) => {
  test('a change whose subject has been deleted since is not called rejected', async (cluster) => {
    const client = await cluster.client();
    await client.createQueue('brief', {}, { key: 'brief' });
    await client.deleteQueue('brief');
    await assert.rejects(client.createQueue('brief', {}, { key: 'brief' }), { code: 'gone', outcome: 'unknown' });
    const { code, stderr } = await cluster.xce(['queues', 'create', 'brief', '--key', 'brief']);
    assert.deepEqual([code, /took effect/.test(stderr), /may still/.test(stderr)], [1, true, false]);
    assert.equal((await client.listQueues()).queues.length, 1);
  });

  test('a watch from now sees every change that is sent after it', async (cluster) => {
    const client = await cluster.client();
    const events = client.watch();
    const [first] = await Promise.all(Array.from({ length: 2000 }, () => client.submit(held)));
    await events.started;
    await client.submit(held);
    for await (const { lsn } of events) return assert.ok(lsn <= first!.lsn, `it began at ${lsn}, after ${first!.lsn}`);
  });

  test('following a cancelled job goes on until its processes have stopped', async (cluster) => {
    const client = await cluster.client();
    const script = 'trap "sleep 1; echo cleanup; exit" TERM; echo start; sleep 100 & wait';
    const { id } = await client.submit({ script });
    let output = '';
    for await (const bytes of client.logs(id, { follow: true })) {
      if (output === '') await client.cancel(id);
      output += Buffer.from(bytes).toString();
    }
    assert.equal(output, 'start\ncleanup\n');
  });

  test('a stale read of output finds the leader by way of a follower', async (cluster) => {
    const client = await cluster.client();
    const { id } = await client.submit({ command: ['echo', 'hi'] });
    await client.wait(id);
    const [follower] = await cluster.followers();
    const other = await cluster.client({ controllers: [cluster.address(follower!)] });
    await eventually('the end on the follower', async () => (await other.getJob(id, { stale: true })).state === 'done');
    assert.equal(String(await buffer(other.logs(id, { stale: true }))), 'hi\n');
  });

  test('a request is not answered with the refusal of bytes that came behind it', async (cluster) => {
    const socket = createConnection(parseAddress(cluster.address(await cluster.leader()))!);
    const body = JSON.stringify(held);
    const headers = `Host: xce\r\nAuthorization: Bearer ${cluster.token}\r\nContent-Length: ${body.length}`;
    socket.write(`POST /v1/jobs HTTP/1.1\r\n${headers}\r\n\r\n${body}not HTTP\r\n\r\n`);
    assert.equal(await text(socket), '');
  });
});
