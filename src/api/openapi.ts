import { z } from 'zod';
import { errorCodes } from '../protocol/errors.js';
import { operations, type Operation } from '../protocol/operations.js';

const errorSchema = z.object({
  error: z.object({
    code: z.enum(Object.keys(errorCodes)),
    message: z.string(),
    retriable: z.boolean(),
    outcome: z.enum(['rejected', 'unknown']),
  }),
});

const keyParameter = { name: 'Idempotency-Key', in: 'header', schema: { type: 'string' } };
const staleParameter = { name: 'stale', in: 'query', schema: { type: 'boolean' } };

function schemaOf(type: z.ZodType): z.core.JSONSchema.JSONSchema {
  // As input, so that an answer's schema allows the fields of later versions.
  return { ...z.toJSONSchema(type, { io: 'input' }), $schema: undefined };
}

function json(schema: object): object {
  return { content: { 'application/json': { schema } } };
}

function describe(operationId: string, { kind, route, summary, input, output }: Operation): Record<string, unknown> {
  const { properties = {}, required = [], ...rest } = schemaOf(input);
  const isInPath = (name: string): boolean => route.split('/').includes(`:${name}`);
  const isPost = route.startsWith('POST');
  const fields = Object.entries(properties);
  const parameters = fields
    .filter(([name]) => isInPath(name) || !isPost)
    .map(([name, schema]) => ({
      name,
      in: isInPath(name) ? 'path' : 'query',
      required: required.includes(name),
      schema,
    }));
  const body = {
    ...rest,
    properties: Object.fromEntries(fields.filter(([name]) => !isInPath(name))),
    required: required.filter((name) => !isInPath(name)),
  };
  const answer = { description: 'Done', ...json(schemaOf(output)) };
  return {
    operationId,
    summary,
    parameters: [...parameters, ...(isPost ? [keyParameter] : []), ...(kind === 'read' ? [staleParameter] : [])],
    requestBody: isPost ? json(body) : undefined,
    responses: {
      200: operationId === 'submit' ? { ...answer, description: 'The key had been used for this job' } : answer,
      201: operationId === 'submit' ? answer : undefined,
      default: { $ref: '#/components/responses/error' },
    },
  };
}

let document: object | undefined;

/** Made from the very schemas that validate requests, and only once, since that takes tens of milliseconds. */
export function openApiDocument(): object {
  return (document ??= describeAll());
}

function describeAll(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [name, operation] of Object.entries<Operation>(operations)) {
    const [method = '', path = ''] = operation.route.split(' ');
    (paths[`/v1${path.replace(/:(\w+)/g, '{$1}')}`] ??= {})[method.toLowerCase()] = describe(name, operation);
  }
  const logs = describe('logs', { ...operations.readOutput, summary: "A job's output, as plain text" });
  const text = { description: 'The output so far', content: { 'text/plain': { schema: { type: 'string' } } } };
  paths['/v1/jobs/{id}/logs'] = { get: { ...logs, responses: { ...(logs.responses as object), 200: text } } };
  return {
    openapi: '3.1.0',
    info: { title: 'xce', version: '1' },
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      responses: { error: { description: 'A refusal or a failure', ...json(schemaOf(errorSchema)) } },
    },
  };
}
