import { describeProblem, identifierSchema } from '../../protocol/fields.js';
import { UsageError } from '../failure.js';

export function checkedName(name: string, flag: string): string {
  const { error } = identifierSchema.safeParse(name);
  if (error) throw new UsageError(`the name '${name}' in ${flag} ${describeProblem(error)}`);
  return name;
}
