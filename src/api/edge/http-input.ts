import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { messageOf } from '../../protocol/errors.js';
import { isRecord } from '../../protocol/fields.js';
import { limits, sizeLimit } from '../../protocol/limits.js';
import type { Operation } from '../../protocol/operations.js';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import type { Sliced } from '../../protocol/sliced.js';
import { decodeInSlices, JsonReader, maxUnslicedLength } from '../json-reader.js';
import type { Body } from './http-body.js';
import { readLargeInput, type LargeInput } from './large-requests.js';

type Fields = Record<string, unknown>;

export interface HttpInput {
  readonly input: Fields;
  readonly stale: boolean;
  readonly isLarge?: boolean;
}

function fieldSchemas({ input }: Operation): Readonly<Record<string, unknown>> {
  return input instanceof z.ZodObject ? input.shape : {};
}

/** Text that does not fit its field is left as it is, for the service to refuse by name. */
function coerce(schema: unknown, value: unknown): unknown {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodNullable || schema instanceof z.ZodDefault) {
    return coerce(schema.unwrap(), value);
  }
  if (typeof value !== 'string') return value;
  if (schema instanceof z.ZodNumber && /^-?\d+(\.\d+)?$/.test(value)) return Number(value);
  if (schema instanceof z.ZodType && schema.meta()?.type === 'array') return value.split(',');
  if (schema instanceof z.ZodBoolean && (value === 'true' || value === 'false')) return value === 'true';
  return value;
}

function* parseLargeBody({ blocks, bytes }: Body): Sliced<LargeInput> {
  const reader = new JsonReader(yield* decodeInSlices(blocks));
  const large = yield* readLargeInput(reader, bytes);
  reader.expectEnd();
  return large;
}

function* parseBody(body: Body): Sliced<Result<Fields>> {
  if (body.bytes === 0) return succeed({});
  const isLong = body.bytes > limits.requestBytes;
  let parsed: LargeInput;
  try {
    if (body.bytes > maxUnslicedLength) parsed = yield* parseLargeBody(body);
    else parsed = { input: JSON.parse(Buffer.concat(body.blocks).toString()), mayBeLong: false };
  } catch (error) {
    return isLong ? refuse('too_large', sizeLimit) : refuse('invalid', `the body is not JSON: ${messageOf(error)}`);
  }
  if (isLong && !parsed.mayBeLong) return refuse('too_large', sizeLimit);
  return isRecord(parsed.input) ? succeed(parsed.input) : refuse('invalid', 'the body must be a JSON object');
}

/** Gathers an operation's input from the path, the query and the body. */
export function* readInput(
  operation: Operation,
  request: Pick<FastifyRequest, 'method' | 'params' | 'query'>,
  sent: Body,
): Sliced<Result<HttpInput>> {
  const { stale = 'false', ...query } = request.query as Fields;
  if (stale !== 'true' && stale !== 'false') return refuse('invalid', 'stale: must be true or false');
  // An empty parameter, as in `?state=&queue=`, is one that was not given.
  const given = Object.entries(query).filter(([, value]) => value !== '');
  if (request.method === 'POST' && given[0]) {
    return refuse('invalid', `${given[0][0]}: a POST takes its input in the body, not the query`);
  }
  const body = yield* parseBody(sent);
  if (!body.ok) return body;

  const schemas = fieldSchemas(operation);
  const typed = (texts: [string, unknown][]): Fields =>
    Object.fromEntries(texts.map(([field, text]) => [field, coerce(schemas[field], text)]));
  const path = typed(Object.entries(request.params as Fields));
  const rest = Object.assign(body.value, typed(given));
  const clash = Object.keys(path).find((field) => field in rest && rest[field] !== path[field]);
  if (clash) return refuse('invalid', `${clash}: differs from the one in the path`);
  return succeed({
    input: Object.assign(rest, path),
    stale: stale === 'true',
    isLarge: sent.bytes > maxUnslicedLength,
  });
}
