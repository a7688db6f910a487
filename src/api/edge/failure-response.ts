import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { errorCodes, type Failure } from '../../protocol/errors.js';
import type { Status } from '../../protocol/status.js';

function headersFor(status: number): Record<string, string> {
  return {
    'content-type': 'application/json; charset=utf-8',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    ...((status === 429 || status === 503) && { 'retry-after': '1' }),
  };
}

export function sendFailure(reply: FastifyReply, error: Failure): FastifyReply {
  const { status } = errorCodes[error.code];
  return reply.code(status).headers(headersFor(status)).send({ error });
}

/** For a socket that the HTTP server has let go of: a refused upgrade, or bytes that are not HTTP. */
export function endWithFailure(socket: Duplex, error: Failure, shown?: Status): void {
  const { status } = errorCodes[error.code];
  const body = JSON.stringify({ error, status: shown });
  const headers = { ...headersFor(status), 'content-length': Buffer.byteLength(body), connection: 'close' };
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  socket.on('error', () => socket.destroy());
  socket.end([`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...lines, '', body].join('\r\n'), () => socket.destroy());
}
