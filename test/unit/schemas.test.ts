import assert from 'node:assert/strict';
import { z } from 'zod';
import { describeProblem } from '../../src/protocol/fields.js';
import { jobSpecSchema } from '../../src/protocol/jobs.js';
import { capacitySchema } from '../../src/protocol/workers.js';
import { suite } from '../support/suite.js';

function problemWith(schema: z.ZodType, fields: object) {
  const { error } = schema.safeParse(fields);
  return error ? describeProblem(error) : 'accepted';
}

const problemWithJob = (fields: object) => problemWith(jobSpecSchema, { command: ['true'], ...fields });

suite('names that users choose', (test) => {
  test('__proto__ is refused by name, and never dropped', () => {
    const resources = { ['__proto__']: 1 };
    assert.match(problemWithJob({ env: { A: 'a', ['__proto__']: 'b' } }), /^env\.__proto__: .*reserved/);
    assert.match(problemWithJob({ resources }), /^resources\.__proto__: .*reserved/);
    assert.match(problemWith(capacitySchema, { cpus: 1, resources }), /^resources\.__proto__: .*reserved/);
  });

  test("an object's other inherited names are kept", () => {
    const spec = { command: ['true'], env: { constructor: 'a' }, resources: { toString: 1 } };
    assert.deepEqual(jobSpecSchema.parse(spec), spec);
  });

  test('a refusal says what is wrong with a name', () => {
    assert.match(problemWithJob({ env: { 'A=B': 'c' } }), /^env\.A=B: the name must not .* hold =/);
    assert.match(problemWithJob({ resources: { 'a/b': 1 } }), /^resources\.a\/b: the name must be 1 to 128 letters/);
    for (const env of [null, 'text', []]) assert.match(problemWithJob({ env }), /^env: .*expected record/);
  });

  test('their fields are still described as optional objects', () => {
    const { properties, required = [] } = z.toJSONSchema(jobSpecSchema, { io: 'input' });
    const { env, resources } = properties as Record<string, { type: string }>;
    assert.deepEqual([env?.type, resources?.type, required], ['object', 'object', []]);
  });
});
