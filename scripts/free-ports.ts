import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

// Below every kernel's ephemeral range, so that no outgoing connection takes the port of a daemon that is down.
const [lowestPort, highestPort] = [10_000, 32_000];
const blockSize = 16;

async function tryListen(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(port, '127.0.0.1').unref(), 'listening');
    return server;
  } catch {
    return undefined;
  }
}

/**
 * The first of 15 consecutive free ports. We hold the port just before them for as long as this process lives, which
 * keeps other callers, in any process, out of the block.
 */
export async function reservePorts(): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const guard = lowestPort + blockSize * randomInt((highestPort - lowestPort) / blockSize);
    const held: Server[] = [];
    for (let server; held.length < blockSize && (server = await tryListen(guard + held.length));) held.push(server);
    const isFree = held.length === blockSize;
    for (const server of held.slice(isFree ? 1 : 0)) server.close();
    if (isFree) return guard + 1;
  }
  throw new Error(`found no free ports between ${lowestPort} and ${highestPort}`);
}
