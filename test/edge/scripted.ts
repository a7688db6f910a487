// Real servers on loopback, in front of a controller and a service that tests script.
import { connect as connectTcp, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Controller } from '../../src/actors/controller.js';
import type { Answer, Call } from '../../src/api/contract.js';
import { startServer } from '../../src/api/server.js';
import { Turns } from '../../src/api/turns.js';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import { connect, type ConnectOptions } from '../../src/client/index.js';
import type { Channel, Connection } from '../../src/ports/network.js';
import { refuse, succeed, type Reply, type Result } from '../../src/protocol/result.js';
import type { Role } from '../../src/protocol/roles.js';
import { createNetwork } from '../../src/transport/network.js';
import type { TestContext } from '../support/suite.js';

export const secret = 'the-secret';
const ignore = () => {};
export const logger = { info: ignore, warn: ignore, error: ignore };

export const answer = (output: unknown, isRepeat = false) => succeed({ output, isRepeat });

type Script = (call: Call & { input: Record<string, never> }, reply: Reply<Answer>) => unknown;

export async function scriptedNode(
  context: TestContext,
  { isLeading = true, isServing = true, clock = systemClock } = {},
) {
  const server = await startServer({ host: '127.0.0.1', port: 0, secret, logger, clock });
  context.defer(() => server.close());
  const address = `127.0.0.1:${server.port}`;
  const tokens = new Map<string, { owner: string; role: Role; hash: string }>();
  const node = {
    server,
    tokens,
    address,
    isLeading,
    leader: undefined as string | undefined,
    fenced: null as string | null,
    members: [] as { address: string }[],
    /** Those that reached the script. */
    calls: [] as Call[],
    accepted: { peer: [], worker: [] } as Record<string, ReturnType<typeof record>[]>,
    /** May return a function that cancels the call. */
    script: ((call, reply) => reply(answer(call.input))) as Script,
    serve: () => server.serve(controller as unknown as Controller, { call, turns: new Turns(systemClock) }),
  };
  const controller = {
    status: () => ({ id: address, ready: node.isLeading || !!node.leader, members: node.members, fenced: node.fenced }),
    state: { tokens },
    onPublished: ignore,
    consensus: {
      isCurrent: () => node.isLeading,
      isLeading: () => node.isLeading,
      leaderAddress: () => node.leader,
      acceptPeer: (connection: Connection) => node.accepted.peer!.push(record(connection)),
    },
    acceptWorker: (connection: Connection) => node.accepted.worker!.push(record(connection)),
  };
  function call(made: Call, reply: Reply<Answer>) {
    let cancel;
    if (made.operation === 'status') reply(answer(controller.status()));
    else if (!node.isLeading && !made.stale) reply(refuse('no_leader', 'this node does not lead'));
    else {
      node.calls.push(made);
      cancel = node.script(made as Parameters<Script>[0], reply);
    }
    return typeof cancel === 'function' ? (cancel as () => void) : ignore;
  }
  if (isServing) node.serve();
  return node;
}

export function record(connection: Connection) {
  const end = { connection, messages: [] as string[], closes: [] as string[], signsOfBytes: 0 };
  connection.listen({
    onMessage: (text) => end.messages.push(text),
    onBytes: () => (end.signsOfBytes += 1),
    onClose: (reason) => end.closes.push(reason),
  });
  return end;
}

export function dial(address: string, channel: Channel, token = secret) {
  return new Promise<Result<ReturnType<typeof record>>>((resolve) =>
    createNetwork({ token }).dial(address, channel, (result) =>
      resolve(result.ok ? succeed(record(result.value)) : result),
    ),
  );
}

export async function open(address: string, channel: Channel) {
  const result = await dial(address, channel);
  if (!result.ok) throw new Error(result.error.message);
  return result.value;
}

export async function clientOf(context: TestContext, nodes: { address: string }[], options: ConnectOptions = {}) {
  const client = await connect({ controllers: nodes.map(({ address }) => address), token: secret, ...options });
  context.defer(() => client.close());
  return client;
}

/** Stands in front of a node, and can act as if its process were stopped or killed. */
export async function relayTo(context: TestContext, node: { server: { port: number } }) {
  const pairs: [Socket, Socket][] = [];
  let isFrozen = false;
  const join = ([near, far]: [Socket, Socket]) => near.pipe(far).pipe(near);
  const server = createServer((near) => {
    const far = connectTcp(node.server.port, '127.0.0.1');
    pairs.push([near.on('error', ignore).setNoDelay(), far.on('error', ignore).setNoDelay()]);
    if (!isFrozen) join([near, far]);
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const relay = {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    connections: () => pairs.length,
    freeze() {
      isFrozen = true;
      for (const socket of pairs.flat()) socket.unpipe();
    },
    thaw() {
      isFrozen = false;
      pairs.forEach(join);
    },
    kill() {
      server.close();
      for (const socket of pairs.flat()) socket.destroy();
    },
  };
  context.defer(relay.kill);
  return relay;
}

export async function deadAddress(context: TestContext) {
  const node = await scriptedNode(context);
  await node.server.close();
  return node.address;
}
