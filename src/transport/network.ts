import WebSocket from 'ws';
import type { Cancel } from '../ports/clock.js';
import type { Channel, Connection, Network } from '../ports/network.js';
import { messageOf } from '../protocol/errors.js';
import { refuse, succeed, type Refusal, type Reply } from '../protocol/result.js';
import { channels } from './channels.js';
import { SocketConnection } from './socket-connection.js';

const dialTimeoutMs = 3000;

export interface Credentials {
  readonly token: string;
  /** PEM text. It turns TLS on, and is then the only authority that is trusted. */
  readonly ca?: string;
}

function unreachable(address: string, cause: string): Refusal {
  return refuse('no_leader', `cannot reach ${address} (${cause})`);
}

function failedDial(address: string, usesTls: boolean, { code = '', message }: NodeJS.ErrnoException): Refusal {
  if (/CERT|SIGNATURE/.test(code))
    return refuse('unauthenticated', `the certificate of ${address} is not trusted: ${message}`);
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

function dial({ token, ca }: Credentials, address: string, channel: Channel, reply: Reply<Connection>): Cancel {
  const { path, toDialerBytes, sendBufferBytes } = channels[channel];
  let socket: WebSocket;
  try {
    socket = new WebSocket(`${ca === undefined ? 'ws' : 'wss'}://${address}${path}`, {
      ca,
      headers: { authorization: `Bearer ${token}` },
      maxPayload: toDialerBytes,
      perMessageDeflate: false,
      // Masks protect proxies from web pages. Between controllers they would only cost a pass over every entry.
      generateMask: channel === 'peer' ? (mask) => void mask.fill(0) : undefined,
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
  socket.on('unexpected-response', (_request, response) => fail(refusedUpgrade(address, channel, response.statusCode)));
  socket.on('open', () => {
    isPending = false;
    clearTimeout(timer);
    reply(succeed(new SocketConnection(socket, sendBufferBytes)));
  });
  return cancel;
}

/** A dial fails as `no_leader` when no controller answers, and as `not_ready` when one does but is not serving. */
export function createNetwork(credentials: Credentials): Network {
  return { dial: (address, channel, reply) => dial(credentials, address, channel, reply) };
}
