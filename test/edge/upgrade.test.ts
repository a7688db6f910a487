import assert from 'node:assert/strict';
import { Agent, request, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

const http2Offer = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABkAAQCAAAA' };

suite('an Upgrade to anything but WebSocket', (test) => {
  test('is ignored by leader and follower, with any body, on a connection that stays open', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    context.defer(() => agent.destroy());
    const authorization = `Bearer ${cluster.token}`;
    const spec = JSON.stringify({ script: `#!/bin/sh\n#${'x'.repeat(200_000)}`, hold: true });

    for (const address of cluster.addresses) {
      const sockets = new Set();
      async function ask(line: string, more: object = {}, pieces: string[] = []) {
        const [method, path] = line.split(' ');
        const response = await new Promise<IncomingMessage>((resolve, reject) => {
          const sent = request(`http://${address}${path}`, { agent, method, headers: { ...http2Offer, ...more } });
          sent.on('response', resolve).on('error', reject);
          for (const piece of pieces) sent.write(piece);
          sent.end();
        });
        sockets.add(response.socket);
        return `${response.statusCode} ${await text(response)}`;
      }
      assert.match(await ask('GET /v1/jobs', { authorization }), /^200 {"jobs":/);
      assert.equal(await ask('GET /healthz'), '200 {"alive":true}');
      assert.equal(await ask('GET /healthz', { upgrade: 'TLS/1.2' }), '200 {"alive":true}');
      assert.match(await ask('GET /'), /^200 <!doctype html>/i);
      assert.match(await ask('GET /v1/jobs'), /^401 /);
      assert.match(await ask('POST /v1/jobs', { authorization, 'content-length': spec.length }, [spec]), /^201 /);
      assert.match(await ask('POST /v1/jobs', { authorization }, [spec.slice(0, 9), spec.slice(9)]), /^201 /);
      assert.match(await ask('GET /v1/client', { authorization }), /^404 .*there is no route/);
      assert.equal(sockets.size, 1);
    }
  });
});
