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

/** What an output pattern's fields stand for. */
export interface PatternValues {
  readonly id: string;
  readonly taskIndex?: number;
  readonly attempt: number;
  readonly name: string;
}

export function expandPattern(pattern: string, { id, taskIndex = 0, attempt, name }: PatternValues): string {
  const safeName = name.replace(/^\.+$|\//g, (unsafe) => '_'.repeat(unsafe.length));
  const values = { id, task: taskIndex, attempt, name: safeName };
  return pattern.replace(/\{(id|task|attempt|name)\}/g, (_, key: keyof typeof values) => String(values[key]));
}

/** Undefined for a name such as `/dev/stdout`, which means the job's own output and not that of whoever opens it. */
export function chosenFile(pattern: string | undefined): string | undefined {
  return /^\/(dev\/std(out|err)|(dev|proc\/self)\/fd\/[12])$/.test(pattern ?? '') ? undefined : pattern;
}
