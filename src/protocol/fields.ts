import { z } from 'zod';
import { addressPattern } from './address.js';
import { limits } from './limits.js';
import { allAtOnce, type Sliced } from './sliced.js';
import { signalNames, signalTargets } from './signals.js';

/** The kernel takes arguments, paths and variables as C strings. */
export const textSchema = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL character');

/** Text that reaches a job as bytes. Half a surrogate pair has none, and would be changed on the way. */
export const exactTextSchema = textSchema.refine((text) => !/\p{Surrogate}/u.test(text), 'must be well-formed Unicode');

/** Of a queue, a worker, a controller or an owner. */
export const identifierSchema = z
  .string()
  .regex(/^\w[\w.@-]{0,127}$/, 'must be 1 to 128 letters, digits and _ . @ -, and not begin with . @ -');

export const addressSchema = z.string().regex(addressPattern, 'must be HOST:PORT');
export const jobIdSchema = z.string().regex(/^[1-9]\d{0,14}$/, 'must be a job id, such as "12"');
/** A job's, or that of one task of an array. */
export const idSchema = z
  .string()
  .regex(/^[1-9]\d{0,14}(_(0|[1-9]\d{0,14}))?$/, 'must be an id, such as "12" or "12_3"');
export const countSchema = z.int().nonnegative();
export const prioritySchema = z.int().min(-limits.priority).max(limits.priority);
export const cpusSchema = z.int().min(1).max(limits.cpus);
export const gpusSchema = countSchema.max(limits.gpus);

/** In every version a peer's or a worker's hello holds this much, so that any two builds can tell why they cannot talk. */
export const greetingSchema = z.object({
  name: identifierSchema,
  versions: z.object({ min: countSchema, max: countSchema }),
});

export const durationMsSchema = z.int().min(1);
export const timeSchema = z.iso.datetime();
export const givenTimeSchema = z.iso.datetime({ offset: true });

const labelPattern = /\w[\w.@=-]{0,127}/.source;
const labelRule = 'must be 1 to 128 letters, digits and _ . @ = -';

/** Of a worker, or a type of GPU. */
export const labelSchema = z.string().regex(new RegExp(`^${labelPattern}$`), labelRule);

/** A label that a worker must have. `a|b` takes either. */
export const requirementSchema = z
  .string()
  .regex(new RegExp(`^${labelPattern}(\\|${labelPattern}){0,15}$`), `${labelRule}, with | between alternatives`);

export const signalSchema = z.strictObject({ signal: z.enum(signalNames), to: z.enum(signalTargets).optional() });

/** What a check found wrong, and where within the value. */
export class Problem {
  constructor(
    readonly message: string,
    readonly path: readonly PropertyKey[] = [],
  ) {}

  static firstOf({ issues: [issue] }: z.ZodError, ...within: PropertyKey[]): Problem {
    const message = issue?.code === 'invalid_key' ? `the name ${issue.issues[0]?.message}` : issue?.message;
    return new Problem(String(message), [...within, ...(issue?.path ?? [])]);
  }
}

export function parseOrProblem<Value>(schema: z.ZodType<Value>, input: unknown): Value | Problem {
  const { success, data, error } = schema.safeParse(input);
  return success ? data : Problem.firstOf(error);
}

export function tooMany(max: number): Problem {
  return new Problem(`Too big: expected array to have <=${max} items`);
}

const checksPerSlice = 1024;
const slicedParsers = new WeakMap<object, (input: unknown) => Sliced<unknown>>();

/** Stands in for a field that `checkAhead` has been through. */
class Checked {
  constructor(readonly outcome: unknown) {}
}

/** Goes through an input's lists and records in slices, and returns one that `schema` then parses quickly. */
export function* checkAhead(schema: z.ZodType, input: unknown): Sliced<unknown> {
  if (!(schema instanceof z.ZodObject) || !isRecord(input)) return input;
  const fields = { ...input };
  for (const [name, field] of Object.entries<z.ZodType>(schema.shape)) {
    const parse = slicedParsers.get(field instanceof z.ZodOptional ? field.unwrap() : field);
    if (parse && fields[name] !== undefined) fields[name] = new Checked(yield* parse(fields[name]));
  }
  return fields;
}

export function isRecord(input: unknown): input is Record<string, unknown> {
  return typeof input === 'object' && input !== null && !Array.isArray(input);
}

/** A schema that is documented as `described`, and checked by `parse`. */
export function checkedBy<Value>(
  described: z.ZodType<Value>,
  parse: (input: unknown) => Value | Problem,
): z.ZodType<Value> {
  const { $schema, ...description } = z.toJSONSchema(described, { io: 'input' });
  const schema = z.unknown().check((payload) => {
    const parsed = parse(payload.value);
    if (!(parsed instanceof Problem)) payload.value = parsed;
    else payload.issues.push({ code: 'custom', input: payload.value, message: parsed.message, path: [...parsed.path] });
  });
  return schema.meta(description) as z.ZodType<Value>;
}

function checkedInSlicesBy<Value>(
  described: z.ZodType<Value>,
  parse: (input: unknown) => Sliced<Value | Problem>,
): z.ZodType<Value> {
  const schema = checkedBy(described, (input) =>
    input instanceof Checked ? (input.outcome as Value | Problem) : allAtOnce(parse(input)),
  );
  slicedParsers.set(schema, parse);
  return schema;
}

/** A list that checks its length first, and stops at its first bad element. `z.array` makes an issue of each. */
export function listOf<Element>(
  element: z.ZodType<Element>,
  { min, max }: { readonly min?: number; readonly max?: number } = {},
): z.ZodType<Element[]> {
  let plain = z.array(element);
  if (min !== undefined) plain = plain.min(min);
  if (max !== undefined) plain = plain.max(max);
  return checkedInSlicesBy(plain, function* (input) {
    if (!Array.isArray(input)) return parseOrProblem(plain, input);
    if (input.length < (min ?? 0)) return new Problem(`Too small: expected array to have >=${min} items`);
    if (max !== undefined && input.length > max) return tooMany(max);
    const elements = new Array<Element>(input.length);
    for (let index = 0; index < input.length; index++) {
      const { success, data, error } = element.safeParse(input[index]);
      if (!success) return Problem.firstOf(error, index);
      elements[index] = data;
      if ((index + 1) % checksPerSlice === 0) yield;
    }
    return elements;
  });
}

/** Values under names that users choose. Like `listOf`, it counts them first and stops at the first bad one. */
export function byName<Value extends string | number>(
  name: z.ZodString,
  value: z.ZodType<Value>,
  { max = Infinity }: { readonly max?: number } = {},
): z.ZodType<Record<string, Value>> {
  const plain = z.record(name, value);
  return checkedInSlicesBy(plain, function* (input) {
    if (!isRecord(input)) return parseOrProblem(plain, input);
    // Copying the record would drop this name without a word.
    if (Object.hasOwn(input, '__proto__')) return new Problem('this name is reserved; choose another', ['__proto__']);
    const names = Object.keys(input);
    if (names.length > max) return new Problem(`may name at most ${max}`);
    for (const [index, key] of names.entries()) {
      const isGood = name.safeParse(key).success && value.safeParse(input[key]).success;
      if (!isGood) return parseOrProblem(plain, { [key]: input[key] });
      if ((index + 1) % checksPerSlice === 0) yield;
    }
    return input as Record<string, Value>;
  });
}

/** Counts of things that workers offer by name, such as licences. */
export const resourcesSchema = byName(identifierSchema, countSchema, { max: 32 });

/** One line that names the first field at fault. */
export function describeProblem(error: z.ZodError): string {
  const { path, message } = Problem.firstOf(error);
  const field = path.join('.');
  return `${field ? `${field}: ` : ''}${message}`.slice(0, 500);
}
