import assert from 'node:assert/strict';
import { once } from 'node:events';
import { WebSocket } from 'ws';
import { channels } from '../../src/transport/channels.js';
import { createNetwork } from '../../src/transport/network.js';
import { SocketConnection } from '../../src/transport/socket-connection.js';
import { clientLimits } from '../../src/protocol/client-messages.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { answer, clientOf, deadAddress, dial, open, record, relayTo, scriptedNode, secret } from './scripted.js';

async function tunedConnection(address: string, sendBufferBytes: number, pingEveryMs?: number) {
  const socket = new WebSocket(`ws://${address}/v1/peer`, { headers: { authorization: `Bearer ${secret}` } });
  const [[response]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'open')]);
  return { socket, ...record(new SocketConnection(socket, response.socket, { sendBufferBytes, pingEveryMs })) };
}

const hello = (min: number, max: number) => JSON.stringify({ type: 'hello', versions: { min, max } });

suite('transport', (test) => {
  test('messages arrive in order before the close, and only the other end hears its reason', async (context) => {
    const node = await scriptedNode(context);
    for (const channel of ['peer', 'worker'] as const) {
      const near = await open(node.address, channel);
      const sent = ['one', 'x'.repeat(3_000_000), 'thrée'];
      for (const text of sent) near.connection.send(text);
      near.connection.close('é'.repeat(200));
      near.connection.send('too late');
      const far = node.accepted[channel]![0]!;
      await eventually('the close', () => far.closes.length);
      assert.deepEqual([far.messages, far.closes, near.closes], [sent, ['é'.repeat(61)], []]);
    }
  });

  test('a dial says why it failed, and a cancelled one says nothing', async (context) => {
    const node = await scriptedNode(context);
    const starting = await scriptedNode(context, { isServing: false });
    const frozen = await relayTo(context, node);
    frozen.freeze();
    const replies: unknown[] = [];
    for (const address of [node.address, 'no such:address']) {
      createNetwork({ token: secret }).dial(address, 'peer', (result) => replies.push(result))();
    }
    const results = await Promise.all([
      dial(node.address, 'peer', 'wrong'),
      dial(starting.address, 'peer'),
      dial(await deadAddress(context), 'peer'),
      dial(frozen.address, 'peer'),
      dial('no such:address', 'peer'),
    ]);
    const codes = results.map((result) => !result.ok && result.error.code);
    assert.deepEqual(codes, ['unauthenticated', 'not_ready', 'no_leader', 'no_leader', 'invalid']);
    assert.deepEqual([replies, node.accepted.peer], [[], []]);
  });

  test('a connection ends when its other end dies, ignores pings or stops reading', async (context) => {
    const relay = await relayTo(context, await scriptedNode(context));
    const killed = await open(relay.address, 'peer');
    const flooded = await tunedConnection(relay.address, 1_000_000);
    const pinging = await tunedConnection(relay.address, 1_000_000, 20);
    for (let pongs = 0; pongs < 12; pongs += 1) await once(pinging.socket, 'pong');
    assert.deepEqual(pinging.closes, []);

    relay.freeze();
    for (let count = 0; count < 40; count += 1) flooded.connection.send('x'.repeat(1_000_000));
    assert.deepEqual(flooded.closes, [], 'send never calls the listener');
    await eventually('both to end', () => flooded.closes.length && pinging.closes.length);
    relay.kill();
    await eventually('the loss', () => killed.closes.length);
    assert.match([...flooded.closes, ...pinging.closes].join(), /^over 1000000 bytes[^,]*,10 pings went unanswered$/);
  });

  test('a malformed or oversized frame, or a version gap, drops only its own connection', async (context) => {
    const node = await scriptedNode(context);
    const client = await clientOf(context, [node]);
    const cases = [
      [['{'], /malformed/],
      [['{"type":"constructor"}'], /malformed/],
      [['{"type":"ping"}'], /must be hello/],
      [[hello(1, 1), '{"type":"calls","calls":[null]}'], /malformed/],
      [[hello(1, 1), 'x'.repeat(clientLimits.callFrameBytes + 1)], /lost/],
      [[hello(8, 9)], /versions 8 to 9/],
    ] as const;
    for (const [frames, reason] of cases) {
      const end = await open(node.address, 'client');
      for (const frame of frames) end.connection.send(frame);
      assert.match(await eventually('the drop', () => end.closes[0]), reason);
    }
    assert.deepEqual(await client.getJob('1'), { id: '1' });
  });

  test('calls past the bound are refused, replies share a frame, and a close cancels long polls', async (context) => {
    const node = await scriptedNode(context);
    let cancelled = 0;
    node.script = (_call, reply) => () => {
      cancelled += 1;
      reply(answer({}));
    };
    const end = await open(node.address, 'client');
    const calls = Array.from({ length: 8194 }, (_, id) => ({ id, operation: id ? 'awaitJob' : 'toString' }));
    end.connection.send(hello(1, 5));
    end.connection.send(JSON.stringify({ type: 'calls', calls }));
    const answers = () => end.messages.filter((text) => text !== channels.client.acceptorKeepalive);
    await eventually('the replies', () => answers()[1]);
    const [welcome, { replies }] = answers().map((text) => JSON.parse(text));
    assert.equal(welcome.version, 2);
    assert.deepEqual([replies[0].error.code, replies[1].error.code], ['not_found', 'too_many_requests']);
    end.connection.close('done');
    await eventually('the cancels', () => cancelled === 8192);
  });
});
