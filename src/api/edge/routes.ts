import { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { limits } from '../../protocol/limits.js';
import { operations, type OperationName, type OutputOf } from '../../protocol/operations.js';
import { succeed, type Result } from '../../protocol/result.js';
import { allAtOnce } from '../../protocol/sliced.js';
import type { Answer, Caller } from '../contract.js';
import { maxUnslicedLength } from '../json-reader.js';
import { longReadsOf, type Party } from '../turns.js';
import { printInPieces } from './answer-text.js';
import type { Backend } from './context.js';
import { sendFailure } from './failures.js';
import { forwardedHeader, RelayedOutput } from './forwarder.js';
import type { Gateway, HttpCall, Interrupt } from './gateway.js';
import { noBody, receiveBody, type Body } from './http-body.js';
import { readInput, type HttpInput } from './http-input.js';
import { intakeOf, type Holding } from './intake.js';

/** What a request is given once it has been let in. */
export interface Authenticated {
  readonly caller: Caller;
  readonly backend: Backend;
  readonly interrupt: Interrupt;
}

declare module 'fastify' {
  interface FastifyRequest {
    authenticated: Authenticated;
  }
}

type Chunk = OutputOf<'readOutput'>;

function exchangeFor(
  request: FastifyRequest,
  operation: OperationName,
  { input, stale, isLarge }: HttpInput,
  url: string,
  body: Body,
): HttpCall {
  const { caller, backend, interrupt } = request.authenticated;
  const { authorization, [forwardedHeader]: isForwarded } = request.headers;
  const key = request.headers['idempotency-key'] as string | undefined;
  const method = request.method === 'POST' ? 'POST' : 'GET';
  const forward = { method, url, authorization, key, body };
  return {
    backend,
    interrupt,
    call: { operation, caller, connection: request.raw.socket, key, input, stale, isLarge },
    forward: isForwarded ? undefined : forward,
  };
}

function partyOf({ authenticated, raw }: FastifyRequest): Party {
  return { owner: authenticated.caller.owner, connection: raw.socket };
}

async function perform(
  gateway: Gateway,
  operation: OperationName,
  request: FastifyRequest,
  holding: Holding,
): Promise<Result<Answer>> {
  const { service } = request.authenticated.backend;
  const maxBytes = operation === 'submit' ? limits.linesRequestBytes : limits.requestBytes;
  const body = request.method === 'POST' ? await receiveBody(request.raw, maxBytes, service, holding) : succeed(noBody);
  if (!body.ok) return body;
  const party = body.value.bytes > maxUnslicedLength ? longReadsOf(holding.owner) : partyOf(request);
  const given = await service.turns.complete(party, readInput(operations[operation], request, body.value));
  return given.ok ? gateway.perform(exchangeFor(request, operation, given.value, request.url, body.value)) : given;
}

/** A long answer is printed a piece a turn, and only as fast as the caller takes it. */
function sendOutput(request: FastifyRequest, reply: FastifyReply, output: unknown): FastifyReply {
  reply.type('application/json; charset=utf-8');
  if (output instanceof RelayedOutput)
    return reply.send(output.chunks.length === 1 ? output.chunks[0] : Readable.from(output.chunks));
  const pieces = printInPieces(output);
  const first = pieces.next();
  if (first.done) return reply.send(first.value);
  const stream: Readable = new Readable({
    read: () =>
      request.authenticated.backend.service.turns.take(partyOf(request), () => {
        const { value, done } = pieces.next();
        stream.push(value);
        if (done) stream.push(null);
      }),
  });
  stream.push(first.value);
  return reply.send(stream);
}

async function answer(
  gateway: Gateway,
  operation: OperationName,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<FastifyReply> {
  const { caller, backend } = request.authenticated;
  const holding = { owner: caller.owner };
  let result: Result<Answer>;
  try {
    result = await perform(gateway, operation, request, holding);
  } finally {
    intakeOf(backend.service).release(holding);
  }
  if (!result.ok) return sendFailure(reply, result.error);
  const { output, isRepeat } = result.value;
  reply.code(operation === 'submit' && !isRepeat ? 201 : 200);
  backend.service.turns.takeNext(partyOf(request), () => {
    try {
      sendOutput(request, reply, output);
    } catch (error) {
      reply.send(error);
    }
  });
  return reply;
}

/** Streams one attempt's output, as far as it had got when the request came. */
async function streamLogs(gateway: Gateway, request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> {
  const given = allAtOnce(readInput(operations.readOutput, request, noBody));
  if (!given.ok) return sendFailure(reply, given.error);
  const { input, stale } = given.value;

  async function read(position: { attempt?: number; offset?: number }): Promise<Result<Chunk>> {
    const wanted: HttpInput['input'] = { ...input, ...position };
    const { id, ...rest } = wanted;
    const query = Object.entries({ ...rest, stale }).map(([name, value]): [string, string] => [name, String(value)]);
    const url = `/v1/jobs/${encodeURIComponent(String(id))}/output?${new URLSearchParams(query)}`;
    const result = await gateway.perform(exchangeFor(request, 'readOutput', { input: wanted, stale }, url, noBody));
    if (!result.ok) return result;
    const { output } = result.value;
    return succeed((output instanceof RelayedOutput ? output.parse() : output) as Chunk);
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
  void app.register((scope, _options, done) => {
    // Leaves each body unread, for `receiveBody`.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (_request, _body, parsed) => parsed(null));
    for (const operation of Object.keys(operations) as OperationName[]) {
      const [method, path] = operations[operation].route.split(' ') as [string, string];
      scope.route({
        method,
        url: `/v1${path}`,
        handler: (request, reply) => answer(gateway, operation, request, reply),
      });
    }
    done();
  });
  app.get('/v1/jobs/:id/logs', (request, reply) => streamLogs(gateway, request, reply));
}
