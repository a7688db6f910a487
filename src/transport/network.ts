import { WebSocket } from 'ws';
import type { Cancel } from '../ports/clock.js';
import type { Channel, Connection, Network } from '../ports/network.js';
import { messageOf } from '../protocol/errors.js';
import { refuse, succeed, type Refusal, type Reply } from '../protocol/result.js';
import { channels } from './channels.js';
import { SocketConnection } from './socket-connection.js';

const dialTimeoutMs = 3000;

function unreachable(address: string, cause: string): Refusal {
  return refuse('no_leader', `cannot reach ${address} (${cause})`);
}

function refusedUpgrade(address: string, status: number | undefined): Refusal {
  if (status === 401) return refuse('unauthenticated', `${address} refused the token`);
  if (status === 503) return refuse('not_ready', `${address} is starting or stopping`);
  return unreachable(address, `it answered HTTP ${status}, so it may not be a controller`);
}

function dial(token: string, address: string, channel: Channel, reply: Reply<Connection>): Cancel {
  const { path, toDialerBytes, sendBufferBytes } = channels[channel];
  let socket: WebSocket;
  try {
    socket = new WebSocket(`ws://${address}${path}`, {
      headers: { authorization: `Bearer ${token}` },
      maxPayload: toDialerBytes,
      perMessageDeflate: false,
    });
  } catch (error) {
    const later = setImmediate(reply, refuse('invalid', `cannot dial ${address}: ${messageOf(error)}`));
    return () => clearImmediate(later);
  }

  let isPending = true;
  const timer = setTimeout(() => fail(unreachable(address, `no answer in ${dialTimeoutMs} ms`)), dialTimeoutMs);
  function cancel(): void {
    if (!isPending) return;
    isPending = false;
    clearTimeout(timer);
    socket.terminate();
  }
  function fail(refusal: Refusal): void {
    if (!isPending) return;
    cancel();
    reply(refusal);
  }
  socket.on('error', (error: NodeJS.ErrnoException) => fail(unreachable(address, error.code ?? error.message)));
  socket.on('unexpected-response', (_request, response) => fail(refusedUpgrade(address, response.statusCode)));
  socket.on('open', () => {
    isPending = false;
    clearTimeout(timer);
    reply(succeed(new SocketConnection(socket, sendBufferBytes)));
  });
  return cancel;
}

/** A dial fails as `no_leader` when no controller answers, and as `not_ready` when one does but is not serving. */
export function createNetwork({ token }: { token: string }): Network {
  return { dial: (address, channel, reply) => dial(token, address, channel, reply) };
}
