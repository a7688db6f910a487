// What a job takes from the process that submitted it, besides its directory and its environment.

/** Named as by prlimit(1). */
export const resourceLimits = [
  'as',
  'core',
  'cpu',
  'data',
  'fsize',
  'memlock',
  'nofile',
  'nproc',
  'rss',
  'stack',
] as const;

export type ResourceLimit = (typeof resourceLimits)[number];

/** What a pattern can name. Digits after a name, as in `{task4}`, pad it with zeros. Release 1.0.0 has the first four. */
export const patternFields = [
  'id',
  'task',
  'attempt',
  'name',
  'job',
  'number',
  // Empty in a first attempt.
  'restarts',
  'owner',
  'queue',
  'worker',
  'workers',
  'nodeRank',
  'cpus',
  'gpus',
  'step',
  'rank',
  'localRank',
  'ranks',
  // A `{` that begins no field.
  'brace',
] as const;

/** What the fields stand for, as a launch has it. */
export interface PatternValues {
  readonly id: string;
  readonly taskIndex?: number;
  readonly attempt: number;
  readonly name: string;
  readonly number?: number;
  readonly owner?: string;
  readonly queue?: string;
  /** The job's workers, and which of them this is. */
  readonly workers?: readonly string[];
  readonly nodeRank?: number;
  readonly cpus?: number;
  readonly gpus?: readonly number[];
  readonly rank?: { readonly step: number; readonly rank: number; readonly localRank: number; readonly ranks: number };
}

const knownField = new RegExp(`\\{(${patternFields.join('|')})([1-9]|1\\d)?\\}`, 'g');

export function hasUnknownField(pattern: string): boolean {
  return /\{\w*\}/.test(pattern.replace(knownField, '_'));
}

/** Whether release 1.0.0 could expand it. */
export function isPlainPattern(pattern = ''): boolean {
  return !/\{(?!(id|task|attempt|name)\})\w*\}/.test(pattern);
}

export function expandText(pattern: string, given: PatternValues): string {
  const { id, taskIndex: task = 0, attempt, workers = [], nodeRank = 0, gpus = [] } = given;
  const [job] = id.split('_');
  const values = {
    ...{ number: job, owner: '', queue: '', cpus: 1, step: 0, localRank: 0, ranks: 1, brace: '{' },
    ...given,
    ...{ job, task, nodeRank, restarts: attempt - 1 || '', worker: workers[nodeRank] ?? '', workers, gpus, rank: 0 },
    ...given.rank,
  };
  return pattern.replace(knownField, (_, field: (typeof patternFields)[number], width = '0') =>
    String(values[field] ?? job).padStart(Number(width), '0'),
  );
}

/** For a path, out of which a job's name must not lead. */
export function expandPattern(pattern: string, values: PatternValues): string {
  const name = values.name.replace(/^\.+$|\//g, (unsafe) => '_'.repeat(unsafe.length));
  return expandText(pattern, { ...values, name });
}

/** Undefined for a name such as `/dev/stdout`, which means the job's own output and not that of whoever opens it. */
export function chosenFile(pattern: string | undefined): string | undefined {
  return /^\/(dev\/std(out|err)|(dev|proc\/self)\/fd\/[12])$/.test(pattern ?? '') ? undefined : pattern;
}
