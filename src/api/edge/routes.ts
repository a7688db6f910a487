import { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { limits } from '../../protocol/limits.js';
import { operations, type OperationName, type OutputOf } from '../../protocol/operations.js';
import { succeed, type Result } from '../../protocol/result.js';
import type { Caller } from '../contract.js';
import type { Backend } from './context.js';
import { sendFailure } from './failure-response.js';
import { forwardedHeader } from './forwarder.js';
import type { Exchange, Gateway } from './gateway.js';
import { readInput, type HttpInput } from './http-input.js';

/** What a request is given once it has been let in. */
export interface Admission {
  readonly caller: Caller;
  readonly backend: Backend;
  readonly signal: AbortSignal;
}

declare module 'fastify' {
  interface FastifyRequest {
    admission: Admission;
  }
}

type Chunk = OutputOf<'readOutput'>;

function exchangeFor(request: FastifyRequest, operation: OperationName, given: HttpInput, url: string): Exchange {
  const { caller, backend, signal } = request.admission;
  const { authorization, [forwardedHeader]: isForwarded } = request.headers;
  const key = request.headers['idempotency-key'] as string | undefined;
  const method = request.method === 'POST' ? 'POST' : 'GET';
  const forward = { method, url, authorization, key, body: request.body as Buffer | undefined };
  return {
    backend,
    signal,
    call: { operation, caller, line: request.raw.socket, key, ...given },
    forward: isForwarded ? undefined : forward,
  };
}

async function answer(
  gateway: Gateway,
  operation: OperationName,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<FastifyReply> {
  const given = readInput(operations[operation], request);
  const result = given.ok ? await gateway.perform(exchangeFor(request, operation, given.value, request.url)) : given;
  if (!result.ok) return sendFailure(reply, result.error);
  const { output, isRepeat } = result.value;
  return reply.code(operation === 'submit' && !isRepeat ? 201 : 200).send(output);
}

/** Streams one attempt's output, as far as it had got when the request came. */
async function streamLogs(gateway: Gateway, request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> {
  const given = readInput(operations.readOutput, request);
  if (!given.ok) return sendFailure(reply, given.error);
  const { input, stale } = given.value;

  async function read(position: { attempt?: number; offset?: number }): Promise<Result<Chunk>> {
    const wanted: HttpInput['input'] = { ...input, ...position };
    const { id, ...rest } = wanted;
    const query = Object.entries({ ...rest, stale }).map(([name, value]): [string, string] => [name, String(value)]);
    const url = `/v1/jobs/${encodeURIComponent(String(id))}/output?${new URLSearchParams(query)}`;
    const result = await gateway.perform(exchangeFor(request, 'readOutput', { input: wanted, stale }, url));
    return result.ok ? succeed(result.value.output as Chunk) : result;
  }

  async function* pieces({ data, attempt, size }: Chunk): AsyncGenerator<Buffer> {
    let offset = Number(input.offset ?? 0);
    while (data !== '') {
      const bytes = Buffer.from(data, 'base64');
      yield bytes;
      offset += bytes.length;
      if (offset >= size) return;
      const next = await read({ attempt, offset });
      // The status line has left, so only a broken response can say that the output is incomplete.
      if (!next.ok) throw new Error(next.error.message);
      data = next.value.data;
    }
  }

  const first = await read({});
  if (!first.ok) return sendFailure(reply, first.error);
  return reply.type('text/plain; charset=utf-8').send(Readable.from(pieces(first.value), { objectMode: false }));
}

/** A route for each row of the operations table, and one for logs as plain text. */
export function addRoutes(app: FastifyInstance, gateway: Gateway): void {
  for (const operation of Object.keys(operations) as OperationName[]) {
    const [method, path] = operations[operation].route.split(' ') as [string, string];
    const bodyLimit = operation === 'submit' ? limits.linesRequestBytes : limits.requestBytes;
    app.route({
      method,
      bodyLimit,
      url: `/v1${path}`,
      handler: (request, reply) => answer(gateway, operation, request, reply),
    });
  }
  app.get('/v1/jobs/:id/logs', (request, reply) => streamLogs(gateway, request, reply));
}
