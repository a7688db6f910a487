import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, isAbsolute, resolve } from 'node:path';
import { messageOf } from '../../protocol/errors.js';
import type { JobContext, JobSpec } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import { UsageError } from '../failure.js';
import { note } from '../terminal/output.js';
import { type PlacementFlags, placementOf } from './job-options.js';
import type { ArrayFlag } from './job-values.js';
import { garbledVariables, ownSoftLimits, ownUmask, refuseGarbledDirectory } from './own-process.js';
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

type Verbatim = 'hold' | 'retries' | 'output' | 'error' | 'truncate' | 'requeueOn' | 'singleton';
type Dependencies = 'afterOk' | 'afterFail' | 'afterAny' | 'afterStart';

export interface SpecFlags extends PlacementFlags, Pick<JobSpec, Verbatim | Dependencies | 'cwd' | 'env'> {
  readonly inheritEnv: boolean;
  readonly inheritLimits: boolean;
  readonly requeue?: boolean;
  readonly mail?: string;
  readonly mailOn?: NonNullable<JobSpec['mail']>['on'];
  readonly array?: ArrayFlag;
  readonly eachLine?: string[];
  readonly maxRunning?: number;
}

type Work = Pick<JobSpec, 'command' | 'script' | 'args' | 'name'> & Pick<JobContext, 'scriptPath'>;

function workOf(operands: string[], scriptArguments: string[]): Work {
  // Commander drops the `--`, which is all that tells a command from a script.
  if (process.argv.at(-operands.length - 1) === '--') return { command: operands };
  const [path = ''] = operands;
  const hint = 'To run a command, put -- before it: xce submit -- COMMAND [ARG...]';
  const args = scriptArguments.length > 0 ? scriptArguments : undefined;
  if (path === '-') return { script: readScript(path), args };
  if (!existsSync(path)) throw new UsageError(`there is no script ${path}. ${hint}`);
  const stats = statSync(path);
  try {
    // A pipe, or a name such as /dev/stdin, is no place that the job could look beside.
    const scriptPath = stats.isFile() && !/^\/(proc|dev\/(fd|stdin))\b/.test(path) ? realpathSync(path) : undefined;
    return { script: readScript(path), args, name: basename(path), scriptPath };
  } catch (error) {
    throw (stats.mode & 0o111) !== 0 ? new UsageError(`${messageOf(error)}. ${hint}`) : error;
  }
}

function directoryOf({ cwd = '.' }: SpecFlags): string {
  try {
    if (!isAbsolute(cwd)) refuseGarbledDirectory();
    return resolve(cwd);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    throw new UsageError('the current directory no longer exists; change to another, or give an absolute --cwd');
  }
}

function arrayOf({ array, eachLine, maxRunning }: SpecFlags): JobSpec['array'] {
  if (eachLine !== undefined) return { lines: eachLine.flatMap(readLines), maxRunning };
  if (maxRunning === undefined) return array;
  if (!array) throw new UsageError('--max-running throttles an array, so it needs --array or --each-line');
  if (array.maxRunning !== undefined) throw new UsageError('give the throttle once: after % or as --max-running');
  return { ...array, maxRunning };
}

function environmentOf({ inheritEnv, env }: SpecFlags): JobSpec['env'] {
  const garbled = inheritEnv ? garbledVariables() : [];
  if (garbled.length > 0) note(`The job will not get ${garbled.join(', ')}, since only UTF-8 can be sent.`);
  const inherited = Object.entries(inheritEnv ? process.env : {}).filter(
    ([variable]) => !variable.startsWith('XCE_') && !garbled.includes(variable),
  );
  return { ...(Object.fromEntries(inherited) as Record<string, string>), ...env };
}

/** The job that a command line of `xce submit` describes. */
export function specOf(operands: string[], scriptArguments: string[], flags: SpecFlags): JobSpec {
  const { hold, retries, afterOk, afterFail, afterAny, afterStart, singleton, output, error, truncate, requeueOn } =
    flags;
  const { scriptPath, ...work } = workOf(operands, scriptArguments);
  if (flags.mailOn && flags.mail === undefined) throw new UsageError('--mail-on needs --mail, to say whom to write to');
  return {
    ...placementOf(flags),
    ...work,
    name: flags.name ?? work.name,
    cwd: directoryOf(flags),
    env: environmentOf(flags),
    context: { umask: ownUmask(), limits: flags.inheritLimits ? ownSoftLimits() : undefined, scriptPath },
    array: arrayOf(flags),
    noRequeue: flags.requeue === false || undefined,
    mail: flags.mail === undefined ? undefined : { to: flags.mail, on: flags.mailOn },
    hold,
    retries,
    afterOk,
    afterFail,
    afterAny,
    afterStart,
    singleton,
    output,
    error,
    truncate,
    requeueOn,
  };
}

/** A line for each habit from Slurm in the job that xce does not act on. */
export function slurmHabitsIn({ script = '', command = [], output = '', error = '' }: JobSpec): string[] {
  const habits = [
    /^#SBATCH\b/m.test(script) &&
      'xce submit does not read #SBATCH lines: give those options as flags, or use `xce slurm sbatch`.',
    /\$\{?SLURM_/.test([script, ...command].join('\n')) &&
      'xce submit sets no SLURM_ variables: a job gets XCE_JOB_ID and XCE_TASK_INDEX.',
    /%\d*[AaJjNux]/.test(`${output} ${error}`) &&
      "Slurm's % patterns stay as they are in a file's name: use {id}, {task}, {attempt} and {name}.",
  ];
  return habits.filter((habit) => habit !== false);
}
