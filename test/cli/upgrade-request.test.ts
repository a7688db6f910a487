import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { answer, deadAddress, scriptedNode, secret } from '../edge/scripted.js';
import { builtExecutable } from '../support/built.js';
import { suite, type TestContext } from '../support/suite.js';

async function serve(context: TestContext, onRequest: (socket: Socket, request: Buffer) => unknown) {
  const sockets: Socket[] = [];
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.push(socket.on('error', () => {}));
    socket.once('data', (request) => void onRequest(socket, request));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => (sockets.forEach((socket) => socket.destroy()), void server.close()));
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function listPools(address: string, token = secret) {
  const args = [builtExecutable(), 'pools', 'list', '--json', '--retry-for', '0s'];
  const env = { XCE_CONTROLLERS: address, XCE_TOKEN: token };
  return new Promise<string>((resolve) =>
    execFile(process.execPath, args, { env }, (_error, stdout, stderr) => resolve(stdout + stderr)),
  );
}

suite("a command's own upgrade request", (test) => {
  test('takes an answer that comes in pieces', async (context) => {
    const node = await scriptedNode(context);
    node.script = (_call, reply) => reply(answer({ pools: [] }));
    const relay = await serve(context, async (near, request) => {
      const far = connect(node.server.port, '127.0.0.1').on('error', () => {});
      far.write(request);
      near.pipe(far);
      const [head] = (await once(far, 'data')) as [Buffer];
      for (const piece of [head.subarray(0, 2), head.subarray(2, -1), head.subarray(-1)]) {
        await sleep(5);
        near.write(piece);
      }
      far.pipe(near);
    });
    assert.deepEqual(JSON.parse(await listPools(relay)), { pools: [] });
  });

  const fenced = JSON.stringify({ status: { fenced: 'its disk failed', members: [] } });
  const strangers: [what: string, says: string, error: RegExp][] = [
    ['hangs up', '', /it hung up; if it uses TLS/],
    ['speaks another protocol', 'SSH-2.0-OpenSSH\r\n', /is not HTTP/],
    ['sends headers without end', `HTTP/1.1 200 OK\r\n${'a: b\r\n'.repeat(9000)}`, /is not HTTP/],
    ['serves pages', 'HTTP/1.1 404 Not Found\r\n\r\n', /it answered HTTP 404/],
    ['agrees to no WebSocket', 'HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n', /Invalid Sec-WebSocket-Accept/],
    ['is fenced', `HTTP/1.1 503 Unavailable\r\n\r\n${fenced}`, /is fenced: its disk failed/],
  ];
  for (const [what, says, error] of strangers) {
    test(`says so if the other end ${what}`, async (context) => {
      assert.match(await listPools(await serve(context, (socket) => socket.end(says))), error);
    });
  }

  test('tells a wrong token from a closed port and from silence', async (context) => {
    const [node, silent] = [await scriptedNode(context), await serve(context, () => {})];
    assert.match(await listPools(node.address, 'wrong'), /refused the token/);
    assert.match(await listPools(await deadAddress(context)), /ECONNREFUSED/);
    assert.match(await listPools(silent), /does not answer|no answer/);
  });
});
