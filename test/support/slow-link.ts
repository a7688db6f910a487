import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TestContext } from './suite.js';

const packetMs = 20;

/** A TCP proxy to `address` that carries `bytesPerSecond` each way on each connection, and nothing while `isStalled`. */
export async function slowLinkTo(context: TestContext, address: string, bytesPerSecond: number) {
  const [host, port] = address.split(':');
  const packetBytes = Math.ceil((bytesPerSecond * packetMs) / 1000);
  const sockets: Socket[] = [];
  const link = { address: '', isStalled: false, connections: 0 };

  async function* throttled(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      for (let offset = 0; offset < chunk.length; offset += packetBytes) {
        const packet = chunk.subarray(offset, offset + packetBytes);
        do await sleep((1000 * packet.length) / bytesPerSecond);
        while (link.isStalled);
        yield packet;
      }
    }
  }

  const server = createServer((near) => {
    const far = connect(Number(port), host);
    link.connections += 1;
    sockets.push(near.setNoDelay(), far.setNoDelay());
    // A broken connection is for the ends to notice.
    void Promise.allSettled([pipeline(near, throttled, far), pipeline(far, throttled, near)]);
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  link.address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  context.defer(() => {
    link.isStalled = false;
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return link;
}
