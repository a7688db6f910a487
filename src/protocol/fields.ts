import { z } from 'zod';

/** The kernel takes arguments, paths and variables as C strings. */
export const textSchema = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL character');

/** Of a queue, a worker, a controller or an owner. */
export const identifierSchema = z
  .string()
  .regex(/^\w[\w.@-]{0,127}$/, 'must be 1 to 128 letters, digits and _ . @ -, and not begin with . @ -');

export const addressSchema = z.string().regex(/^([\w.-]{1,253}|\[[\da-fA-F:.]+\]):\d{1,5}$/, 'must be HOST:PORT');
export const jobIdSchema = z.string().regex(/^[1-9]\d{0,14}$/, 'must be a job id, such as "12"');
/** A job's, or that of one task of an array. */
export const idSchema = z
  .string()
  .regex(/^[1-9]\d{0,14}(_(0|[1-9]\d{0,14}))?$/, 'must be an id, such as "12" or "12_3"');
export const countSchema = z.int().nonnegative();
export const prioritySchema = z.int().min(-1_000_000).max(1_000_000);
export const versionRangeSchema = z.object({ min: countSchema, max: countSchema });
export const durationMsSchema = z.int().min(1);
/** Counts of things that workers offer by name, such as licences. */
export const resourcesSchema = z
  .record(identifierSchema, countSchema)
  .refine((counts) => Object.keys(counts).length <= 32, 'may name at most 32');
export const timeSchema = z.iso.datetime();

/** One line that names the first field at fault. */
export function describeProblem({ issues: [issue] }: z.ZodError): string {
  const path = issue?.path.join('.');
  return `${path ? `${path}: ` : ''}${issue?.message}`.slice(0, 500);
}
