import { hash } from 'node:crypto';
import type { Environment, EnvironmentRow, JobRow, StoredSpec } from '../rows.js';
import type { State } from '../state.js';

type Variables = NonNullable<EnvironmentRow['variables']>;

/** How far back among an owner's jobs a like environment is looked for, and how much is read on the way. */
const maxJobsSearched = 8;
const maxCharactersSearched = 256 * 1024;
/** A difference is kept only if it is at most this share of the whole. */
const maxDifferenceShare = 0.25;
const smallDifferenceCharacters = 256;

export function withoutEnvironment({
  env: _env,
  envPatterns: _patterns,
  context: _context,
  ...spec
}: StoredSpec): JobRow['spec'] {
  return spec;
}

/** Stores the environment unless an equal one is stored already, and returns its hash. */
export function keepEnvironment(state: State, owner: string, environment: Environment): string {
  const { env: variables, envPatterns, context } = environment;
  const printed = JSON.stringify(variables ?? null);
  // With variables alone, the hash is that of level 1.
  const text = (envPatterns ?? context) ? printed + JSON.stringify([envPatterns, context]) : printed;
  const key = hash('sha256', text, 'base64url');
  if (state.environments.has(key)) return key;
  const difference = variables && state.level >= 2 ? findBase(state, owner, variables, printed.length) : undefined;
  state.environments.put({ hash: key, ...(difference ?? { variables }), envPatterns, context });
  return key;
}

/** Deletes an environment that nothing uses any more, and then its base likewise. */
export function releaseEnvironment(state: State, key: string | undefined): void {
  if (key === undefined || state.index.environmentUses.has(key)) return;
  const base = state.environments.get(key)?.base;
  state.environments.delete(key);
  releaseEnvironment(state, base);
}

function findBase(
  state: State,
  owner: string,
  variables: Variables,
  length: number,
): Omit<EnvironmentRow, 'hash'> | undefined {
  const tried = new Set<string>();
  let [jobs, characters] = [0, 0];
  for (const id of state.index.jobsWithEnvironment.newestOf(owner)) {
    if (jobs++ === maxJobsSearched || characters > maxCharactersSearched) break;
    const environment = state.jobs.get(id)?.environment ?? '';
    const base = state.environments.get(environment)?.base ?? environment;
    if (tried.has(base)) continue;
    tried.add(base);
    characters += state.environments.lengthOf(base);
    const difference = differenceFrom(state.environmentOf({ environment: base }).env, variables);
    const size = JSON.stringify(difference).length;
    if (size > length * maxDifferenceShare) continue;
    // When a run of jobs has drifted from its base, a new base is cheaper than repeating the drift in every row.
    const hasDrifted =
      size > smallDifferenceCharacters &&
      size > 4 * JSON.stringify(differenceFrom(state.environmentOf({ environment }).env, variables)).length;
    return hasDrifted ? undefined : { ...difference, base };
  }
  return undefined;
}

function differenceFrom(
  base: Variables | undefined = {},
  variables: Variables,
): Pick<EnvironmentRow, 'variables' | 'unset'> {
  const changed = Object.entries(variables).filter(([name, value]) => base[name] !== value);
  const unset = Object.keys(base).filter((name) => !Object.hasOwn(variables, name));
  return { variables: Object.fromEntries(changed), unset: unset.length > 0 ? unset : undefined };
}
