import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import type { Clock } from '../../src/ports/clock.js';
import type { WorkerHello } from '../../src/protocol/worker-messages.js';
import { SocketConnection } from '../../src/transport/socket-connection.js';
import { LeaderConnection, type Hangup } from '../../src/worker/core/leader-connection.js';
import type { WorkerPorts } from '../../src/worker/core/settings.js';
import { eventually } from '../support/eventually.js';
import { slowLinkTo } from '../support/slow-link.js';
import { suite } from '../support/suite.js';
import { answer, clientOf, logger, open, record, scriptedNode, secret } from './scripted.js';

const bytesPerSecond = 200_000;
/** Takes three seconds, which is past every limit on silence that these tests set. */
const large = 'x'.repeat(3 * bytesPerSecond);

suite('a slow link', (test) => {
  test('a connection outlives its pings while a message crosses, and both ends hear of the bytes', async (context) => {
    const node = await scriptedNode(context);
    const link = await slowLinkTo(context, node.address, bytesPerSecond);
    const socket = new WebSocket(`ws://${link.address}/v1/peer`, { headers: { authorization: `Bearer ${secret}` } });
    const [[response]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'open')]);
    const near = record(new SocketConnection(socket, response.socket, { sendBufferBytes: 1e7, pingEveryMs: 150 }));
    const far = node.accepted.peer![0]!;
    for (let pongs = 0; pongs < 3; pongs += 1) await once(socket, 'pong');
    assert.deepEqual([near.signsOfBytes, far.signsOfBytes], [0, 0], 'routine pings are not passed on');

    for (const [sender, receiver] of [
      [near, far],
      [far, near],
    ] as const) {
      sender.signsOfBytes = receiver.signsOfBytes = 0;
      sender.connection.send(large);
      await eventually('the message', () => receiver.messages.length + near.closes.length);
      assert.deepEqual([near.closes, receiver.messages[0]?.length], [[], large.length]);
      assert.ok(sender.signsOfBytes > 0 && receiver.signsOfBytes > 0);
    }

    near.signsOfBytes = 0;
    near.connection.send(large);
    await eventually('a keepalive', () => near.signsOfBytes);
    link.isStalled = true;
    assert.match(await eventually('the end', () => near.closes[0]), /pings went unanswered/);
  });

  test('a call and its reply may each outlast retryForMs, but a stalled one may not', async (context) => {
    const node = await scriptedNode(context);
    const link = await slowLinkTo(context, node.address, bytesPerSecond);
    const client = await clientOf(context, [link], { retryForMs: 1000 });
    assert.deepEqual(await client.submit({ script: large }), { script: large });
    assert.deepEqual([node.calls.length, link.connections], [1, 1]);

    const stalled = client.submit({ script: large });
    await sleep(300);
    link.isStalled = true;
    await assert.rejects(stalled, { code: 'leader_unreachable', outcome: 'unknown', message: /stopped answering/ });
  });

  test("pauses do not add up to the end of a call's patience", async (context) => {
    const node = await scriptedNode(context);
    const link = await slowLinkTo(context, node.address, bytesPerSecond);
    node.script = (_call, reply) => reply(answer('taken'));
    const client = await clientOf(context, [link], { retryForMs: 2000 });
    async function pauseTwice() {
      for (const movingMs of [200, 2000]) {
        await sleep(movingMs);
        link.isStalled = true;
        await sleep(1200);
        link.isStalled = false;
      }
    }
    const [output] = await Promise.all([client.submit({ script: large }), pauseTwice()]);
    assert.equal(output, 'taken');
  });

  test('a worker stays with a leader whose large order is arriving, and leaves one that is silent', async (context) => {
    const node = await scriptedNode(context);
    const link = await slowLinkTo(context, node.address, bytesPerSecond);
    const { connection } = await open(link.address, 'worker');
    const leader = node.accepted.worker![0]!.connection;
    const memory = { cluster: { clusterId: 'c', term: 1 }, controllers: [] };
    const happened: (string | Hangup)[] = [];
    const durable = { memory, append: () => happened.push('arrived'), sync() {} };
    const ports = { clock: systemClock, logger, record: durable } as unknown as WorkerPorts;
    const session = new LeaderConnection(connection, { type: 'hello' } as WorkerHello, ports, {
      awaitsWelcome: () => happened.length === 0,
      onWelcome: () => happened.push('welcome'),
      onOrder: () => happened.push('order'),
      onEnd: (ending) => happened.push(ending),
    });
    context.defer(() => session.close('done'));
    leader.send(JSON.stringify({ type: 'welcome', clusterId: 'c', term: 1, heartbeatMs: 500 }));
    leader.send(JSON.stringify({ type: 'controllers', addresses: ['127.0.0.1:1'] }) + ' '.repeat(large.length));
    await eventually('the end', () => typeof happened.at(-1) === 'object');
    const silence = { type: 'closed', reason: 'the leader was silent for 3 heartbeats' };
    assert.deepEqual(happened, ['welcome', 'arrived', silence]);
  });

  test('an HTTP body may take minutes, but may not stop for one', async (context) => {
    const hurried: Clock = Object.create(systemClock);
    hurried.after = (delayMs, task) => systemClock.after(delayMs === 5000 ? 100 : delayMs, task);
    const node = await scriptedNode(context, { clock: hurried });
    const link = await slowLinkTo(context, node.address, bytesPerSecond);
    const body = JSON.stringify({ script: large });
    function post(sent: string) {
      const socket = connect(Number(link.address.split(':')[1]), '127.0.0.1');
      const headers = `host: x\r\nauthorization: Bearer ${secret}\r\nconnection: close\r\ncontent-length: ${body.length}`;
      socket.write(`POST /v1/jobs HTTP/1.1\r\n${headers}\r\n\r\n${sent}`);
      return text(socket);
    }
    node.script = (_call, reply) => reply(answer({}));
    const [whole, partial] = await Promise.all([post(body), post(body.slice(0, 100))]);
    assert.match(whole, /^HTTP\/1.1 201/);
    assert.match(partial, /^HTTP\/1.1 400[^]*nothing arrived for 60 s/);
  });
});
