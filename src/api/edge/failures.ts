import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { errorCodes, type Failure } from '../../protocol/errors.js';
import { statusSchema, type Status } from '../../protocol/status.js';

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

/** A field that is not listed here is blanked, so a new one is hidden until someone decides otherwise. */
const shownFields: readonly string[] = ['id', 'role', 'fenced', 'recovery'] satisfies (keyof Status)[];
const explanation = 'this controller cannot check the token, so it shows only its name, role, fence and verdicts';

function blank(value: unknown): unknown {
  if (Array.isArray(value)) return [];
  if (typeof value === 'number') return 0;
  if (typeof value === 'string') return '';
  if (typeof value === 'boolean') return false;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([field, inner]) => [field, blank(inner)]));
}

/** Has the shape of any other status, so that the same programs can read it. */
export function fencedStatus(status: Status): Status {
  const fields = Object.entries(statusSchema.shape).map(([field, schema]) => {
    const value = status[field as keyof Status];
    if (shownFields.includes(field)) return [field, value];
    return [field, schema.safeParse(null).success ? null : blank(value)];
  });
  return { ...(Object.fromEntries(fields) as Status), warnings: [explanation] };
}

export const fencedMetrics = `# HELP xce_ready 1 while requests sent here can be served
# TYPE xce_ready gauge
xce_ready 0

# HELP xce_fenced 1 while this controller is fenced
# TYPE xce_fenced gauge
xce_fenced 1
`;
