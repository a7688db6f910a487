import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import WebSocket, { WebSocketServer } from 'ws';
import type { Cancel } from '../ports/clock.js';
import type { Channel, Connection, Network } from '../ports/network.js';
import { failure, messageOf, type Failure } from '../protocol/errors.js';
import { refuse, succeed, type Refusal, type Reply } from '../protocol/result.js';
import type { Status } from '../protocol/status.js';
import { channels } from './channels.js';
import { SocketConnection } from './socket-connection.js';
import { describeDistrust, isDistrust, trustAnchors } from './trust.js';

export interface Upgrade {
  readonly request: IncomingMessage;
  readonly socket: Duplex;
  readonly head: Buffer;
}

/** Completes an upgrade that has been authenticated. A malformed one is answered here and never reaches `onOpen`. */
export function acceptUpgrade(
  { request, socket, head }: Upgrade,
  channel: Channel,
  onOpen: (connection: SocketConnection) => void,
): void {
  const { toAcceptorBytes, sendBufferBytes, acceptorKeepalive: keepalive, gathers } = channels[channel];
  new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: toAcceptorBytes,
    perMessageDeflate: false,
  }).handleUpgrade(request, socket, head, (opened) =>
    onOpen(new SocketConnection(opened, socket, { sendBufferBytes, keepalive, gathers })),
  );
}

const dialTimeoutMs = 3000;
const maxRefusalLength = 64 * 1024;

export interface Credentials {
  readonly token: string;
  /** PEM text. It turns TLS on, and is then the only authority that is trusted. */
  readonly ca?: string;
}

/** A fenced controller that cannot check a token refuses the connection, and sends the status that anyone may see. */
export interface DialFailure extends Failure {
  readonly status?: Status;
}

function unreachable(address: string, cause: string): Refusal {
  return refuse('no_leader', `cannot reach ${address} (${cause})`);
}

function failedDial(address: string, usesTls: boolean, error: NodeJS.ErrnoException): Refusal {
  const { code = '', message } = error;
  if (isDistrust(error)) {
    return refuse('unauthenticated', `the certificate of ${address} is not trusted: ${describeDistrust(error)}`);
  }
  if (usesTls && code === 'EPROTO') return unreachable(address, 'it does not speak TLS; leave out the CA');
  if (!usesTls && code === 'ECONNRESET') return unreachable(address, 'it hung up; if it uses TLS, give its CA');
  return unreachable(address, code || message);
}

function refusedUpgrade(address: string, channel: Channel, status: number | undefined): Refusal {
  if (status === 401) return refuse('unauthenticated', `${address} refused the token`);
  if (status === 403) return refuse('unauthenticated', `${address} does not let this token connect as a ${channel}`);
  if (status === 429) return refuse('not_ready', `${address} has too many connections with this token`);
  if (status === 503) return refuse('not_ready', `${address} is starting, stopping or out of touch with its leader`);
  return unreachable(address, `it answered HTTP ${status}, so it may not be a controller`);
}

async function readFence(address: string, response: IncomingMessage): Promise<Refusal | undefined> {
  try {
    let body = '';
    for await (const text of response.setEncoding('utf8')) {
      body += text as string;
      if (body.length > maxRefusalLength) return undefined;
    }
    const { status } = JSON.parse(body) as { status?: Status };
    if (typeof status?.fenced !== 'string') return undefined;
    const error: DialFailure = { ...failure('fenced', `${address} is fenced: ${status.fenced}`), status };
    return { ok: false, error };
  } catch {
    // The status line alone will have to do.
    return undefined;
  }
}

function dial({ token, ca }: Credentials, address: string, channel: Channel, reply: Reply<Connection>): Cancel {
  const { path, toDialerBytes, sendBufferBytes } = channels[channel];
  let socket: WebSocket;
  try {
    socket = new WebSocket(`${ca === undefined ? 'ws' : 'wss'}://${address}${path}`, {
      ca: ca && trustAnchors(ca),
      headers: { authorization: `Bearer ${token}` },
      maxPayload: toDialerBytes,
      perMessageDeflate: false,
      // Masks protect proxies from web pages. Here they would only cost each end a pass over every byte.
      generateMask: (mask) => void mask.fill(0),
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
  socket.on('error', (error: NodeJS.ErrnoException) => fail(failedDial(address, ca !== undefined, error)));
  socket.on('unexpected-response', (_request, response) => {
    const refusal = refusedUpgrade(address, channel, response.statusCode);
    if (response.statusCode === 503) void readFence(address, response).then((fence) => fail(fence ?? refusal));
    else fail(refusal);
  });
  socket.on('upgrade', ({ socket: stream }) => {
    socket.on('open', () => {
      isPending = false;
      clearTimeout(timer);
      reply(succeed(new SocketConnection(socket, stream, { sendBufferBytes })));
    });
  });
  return cancel;
}

/** A dial fails as `no_leader` when no controller answers, and as `not_ready` or `fenced` when one is not serving. */
export function createNetwork(credentials: Credentials): Network {
  return { dial: (address, channel, reply) => dial(credentials, address, channel, reply) };
}
