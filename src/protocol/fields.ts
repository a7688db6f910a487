import { z } from 'zod';
import { addressPattern } from './address.js';
import { limits } from './limits.js';

/** The kernel takes arguments, paths and variables as C strings. */
export const textSchema = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL character');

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

/** Values under names that users choose. zod would drop the name `__proto__` without a word. */
export function byName<Value>(name: z.ZodString, value: z.ZodType<Value>): z.ZodType<Record<string, Value>> {
  const refuseProto = (input: unknown, context: z.RefinementCtx): unknown => {
    if (Object.hasOwn(input ?? {}, '__proto__')) {
      context.addIssue({ code: 'custom', path: ['__proto__'], message: 'this name is reserved; choose another' });
    }
    return input;
  };
  return z.preprocess(refuseProto, z.record(name, value));
}

/** Counts of things that workers offer by name, such as licences. */
export const resourcesSchema = byName(identifierSchema, countSchema).refine(
  (counts) => Object.keys(counts).length <= 32,
  'may name at most 32',
);

/** One line that names the first field at fault. */
export function describeProblem({ issues: [issue] }: z.ZodError): string {
  const path = issue?.path.join('.');
  const message = issue?.code === 'invalid_key' ? `the name ${issue.issues[0]?.message}` : issue?.message;
  return `${path ? `${path}: ` : ''}${message}`.slice(0, 500);
}
