import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { WebSocketServer } from 'ws';
import { decodeClientMessage, type ControllerMessage } from '../../src/protocol/client-messages.js';
import { suite, type TestContext } from '../support/suite.js';
import { clientOf } from './scripted.js';

/** Speaks the client's protocol as a controller that does not lead. */
async function leaderless(context: TestContext, fenced: string | undefined) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  context.defer(() => server.close());
  const node = { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, fenced };
  server.on('connection', (socket) => {
    const send = (message: ControllerMessage) => socket.send(JSON.stringify(message));
    socket.on('message', (data) => {
      const message = decodeClientMessage(String(data))!;
      const view = { isLeading: false, fenced: node.fenced };
      if (message.type === 'hello') send({ type: 'welcome', version: 1, kinds: {}, ...view });
      else if (message.type === 'ping') send({ type: 'pong', ...view });
      else send({ type: 'replies', replies: message.calls.map(({ id }) => ({ id, output: { members: [] } })) });
    });
  });
  return node;
}

suite('a client of fenced controllers', (test) => {
  test('it hears fenced with every reason, and no_leader once one has healed', async (context) => {
    const nodes = [await leaderless(context, 'a bad disk'), await leaderless(context, 'a bad state')];
    const client = await clientOf(context, nodes, { retryForMs: 0 });
    const submit = () => client.submit({ command: ['true'] });
    await assert.rejects(submit, { code: 'fenced', outcome: 'rejected', message: /a bad disk.*a bad state/ });
    nodes[1]!.fenced = undefined;
    await assert.rejects(submit, { code: 'no_leader', message: /is fenced: a bad disk.*does not lead/ });
  });
});
