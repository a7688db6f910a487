import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Launch } from '../../protocol/worker-messages.js';
import type { Account } from './account.js';
import { describeErrno } from './errno.js';
import { readPart, unless, within } from './files.js';

/** The kernel reads this much of a file to find its `#!` line. */
const interpreterLineBytes = 256;

export interface Invocation {
  readonly account: Account;
  readonly command: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
}

/**
 * Works out what to run, and throws if that cannot work. The checks come first because, behind a supervisor, a failed
 * exec looks like a job that exited with 126 or 127.
 */
export function prepareInvocation(
  launch: Launch,
  account: Account,
  scriptPath: string | undefined,
  hasGpus: boolean,
): Invocation {
  // All that a job inherits from the worker.
  const { PATH = '/usr/local/bin:/usr/bin:/bin', LANG = 'C.UTF-8' } = process.env;
  const base = { PATH, HOME: account.home, USER: account.name, LANG };
  const env = { ...base, ...launch.env, ...placeVariables(launch, hasGpus) };
  const cwd = resolve(account.home, launch.cwd ?? '.');
  const cwdProblem = problemWith(account, cwd, 'directory');
  if (cwdProblem) throw new Error(`cannot enter ${cwd}: ${describeErrno(cwdProblem)}`);

  const command = scriptPath
    ? [...(launch.script?.startsWith('#!') ? [] : ['/bin/sh']), scriptPath]
    : (launch.command ?? []);
  const [program] = command;
  if (!program) throw new Error('it has neither a command nor a script');
  checkInterpreter(account, findProgram(account, program, cwd, env.PATH), cwd);
  return { account, command, cwd, env };
}

/** What tells a job its place. Nothing that it inherits overrides these. */
function placeVariables(
  { id, attempt, taskIndex, taskLine, gpus = [] }: Launch,
  hasGpus: boolean,
): Record<string, string> {
  return {
    XCE_JOB_ID: id,
    XCE_ATTEMPT: String(attempt),
    ...(taskIndex !== undefined && { XCE_TASK_INDEX: String(taskIndex) }),
    ...(taskLine !== undefined && { XCE_TASK_LINE: taskLine }),
    ...((hasGpus || gpus.length > 0) && { CUDA_VISIBLE_DEVICES: gpus.join() }),
  };
}

/** Searches as execvp does. */
function findProgram(account: Account, program: string, cwd: string, searchPath: string): string {
  const isPath = program.includes('/');
  let failure: string | undefined;
  for (const folder of isPath ? [''] : searchPath.split(':')) {
    const path = within(within(cwd, folder), program);
    const problem = problemWith(account, path, 'program');
    if (!problem) return path;
    if (isPath || problem === 'EACCES') failure = `${path}: ${describeErrno(problem)}`;
  }
  throw new Error(`cannot run ${failure ?? `${program} from the PATH: ${describeErrno('ENOENT')}`}`);
}

function checkInterpreter(account: Account, path: string, cwd: string): void {
  // A program need not be readable.
  const head = unless(['EACCES'], () => account.act(() => readPart(path, 0, interpreterLineBytes)));
  const interpreter = /^#![ \t]*([^ \t\n\0]+)/.exec(head?.bytes.toString() ?? '')?.[1];
  const problem = interpreter && problemWith(account, within(cwd, interpreter), 'program');
  if (!problem) return;
  // Quoted, to show the carriage return of a DOS line ending.
  throw new Error(`cannot run ${JSON.stringify(interpreter)}, the interpreter of ${path}: ${describeErrno(problem)}`);
}

/** The errno that entering or executing `path` would give the account. */
function problemWith(account: Account, path: string, kind: 'directory' | 'program'): string | undefined {
  try {
    // Only a directory that may be entered has a `.` to look up.
    const stats = account.act(() => statSync(kind === 'directory' ? `${path}/.` : path));
    return kind === 'directory' || (stats.isFile() && account.mayExecute(path, stats)) ? undefined : 'EACCES';
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (!code) throw error;
    return code;
  }
}
