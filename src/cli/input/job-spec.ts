import { existsSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { messageOf } from '../../protocol/errors.js';
import type { JobSpec } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import { UsageError } from '../failure.js';
import type { ArrayFlag } from './job-values.js';
import { readTextFile } from './text-file.js';

export function readScript(path: string): string {
  const script = readTextFile(path, 'script');
  if (script.trim() === '') throw new UsageError(`the script ${path} is empty`);
  // After a blank line the kernel would not see the #!, and a shell would be given another language.
  return script.trimStart().startsWith('#!') ? script.trimStart() : script;
}

/** The lines that are not blank, each as it was written. */
export function readLines(path: string): string[] {
  const text = readTextFile(path, '--each-line file', limits.linesRequestBytes);
  // Files that were joined bring their byte order marks with them.
  const lines = text.split(/\n\ufeff?/).filter((line) => line.trim() !== '');
  if (lines.length === 0) throw new UsageError(`the --each-line file ${path} has no lines, so there is nothing to run`);
  if (lines.length > limits.tasks) {
    throw new UsageError(`an array has at most ${limits.tasks} tasks, and ${path} has ${lines.length} lines; split it`);
  }
  return lines;
}

type Verbatim = 'name' | 'queue' | 'hold' | 'cpus' | 'gpus' | 'priority' | 'retries' | 'output';

export interface SpecFlags extends Pick<JobSpec, Verbatim | 'cwd' | 'env' | 'afterOk' | 'afterFail' | 'afterAny'> {
  readonly inheritEnv: boolean;
  readonly memory?: number;
  readonly resource?: Record<string, number>;
  readonly timeLimit?: number;
  readonly array?: ArrayFlag;
  readonly eachLine?: string;
  readonly maxRunning?: number;
}

function workOf(operands: string[]): Pick<JobSpec, 'command' | 'script' | 'name'> {
  // Commander drops the `--`, which is all that tells a command from a script.
  if (process.argv.at(-operands.length - 1) === '--') return { command: operands };
  const [path = ''] = operands;
  const hint = 'To run a command, put -- before it: xce submit -- COMMAND [ARG...]';
  if (operands.length > 1) throw new UsageError(`a script takes no arguments. ${hint}`);
  if (path === '-') return { script: readScript(path) };
  if (!existsSync(path)) throw new UsageError(`there is no script ${path}. ${hint}`);
  try {
    return { script: readScript(path), name: basename(path) };
  } catch (error) {
    const isProgram = (statSync(path).mode & 0o111) !== 0;
    throw isProgram ? new UsageError(`${messageOf(error)}. ${hint}`) : error;
  }
}

function directoryOf({ cwd = '.' }: SpecFlags): string {
  try {
    return resolve(cwd);
  } catch {
    throw new UsageError('the current directory no longer exists; change to another, or give an absolute --cwd');
  }
}

function arrayOf({ array, eachLine, maxRunning }: SpecFlags): JobSpec['array'] {
  if (eachLine !== undefined) return { lines: readLines(eachLine), maxRunning };
  if (maxRunning === undefined) return array;
  if (!array) throw new UsageError('--max-running throttles an array, so it needs --array or --each-line');
  if (array.maxRunning !== undefined) throw new UsageError('give the throttle once: after % or as --max-running');
  return { ...array, maxRunning };
}

function environmentOf({ inheritEnv, env }: SpecFlags): JobSpec['env'] {
  const inherited = Object.entries(inheritEnv ? process.env : {}).filter(([variable]) => !variable.startsWith('XCE_'));
  return { ...(Object.fromEntries(inherited) as Record<string, string>), ...env };
}

/** The job that a command line of `xce submit` describes. */
export function specOf(operands: string[], flags: SpecFlags): JobSpec {
  const { queue, hold, cpus, gpus, priority, retries, afterOk, afterFail, afterAny, output } = flags;
  const work = workOf(operands);
  return {
    ...work,
    name: flags.name ?? work.name,
    queue,
    cwd: directoryOf(flags),
    env: environmentOf(flags),
    hold,
    cpus,
    memoryBytes: flags.memory,
    gpus,
    resources: flags.resource,
    priority,
    timeLimitMs: flags.timeLimit,
    retries,
    array: arrayOf(flags),
    afterOk,
    afterFail,
    afterAny,
    output,
  };
}
