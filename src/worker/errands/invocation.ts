// From a job's command, directory and environment to the program that is executed.
import { closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { expandText } from '../../protocol/job-context.js';
import type { Start } from '../keeper/messages.js';
import { describeErrno } from '../system/errno.js';
import { cautious, unless, within } from '../system/files.js';
import { canSpawnInFolder, requireExecutable, type Program } from '../system/libc.js';
import type { Account } from './account.js';

/** The kernel reads this much of a file to find its `#!` line. */
const headBuffer = Buffer.alloc(256);

/** Where, and as whom, a job runs. */
export interface Setting {
  readonly account: Account;
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
}

export interface Invocation extends Program {
  /** Absent if the program enters the job's directory itself. */
  readonly enter?: string;
}

/** Throws if the directory cannot be entered. */
export function settingOf({ launch, underlying, overriding }: Start, account: Account): Setting {
  const cwd = resolve(account.home, launch.cwd ?? '.');
  const problem = problemWith(account, cwd, 'directory');
  if (problem) throw new Error(`cannot enter ${cwd}: ${describeErrno(problem)}`);
  const { PWD: inherited = cwd } = launch.env ?? {};
  // The submitter's shell may know the same directory by a path through links.
  const PWD = inherited !== cwd && isSameFolder(account, inherited, cwd) ? inherited : cwd;
  const expanded = Object.fromEntries(
    Object.entries(launch.envPatterns ?? {})
      .map(([name, pattern]) => [name, expandText(pattern, launch)] as const)
      .filter(([, value]) => value !== ''),
  );
  return {
    account,
    cwd,
    env: { ...underlying, HOME: account.home, USER: account.name, ...launch.env, ...expanded, PWD, ...overriding },
  };
}

/** Throws, with a better account than the exec would give, if the command cannot run. */
export function invocationOf(command: readonly string[], setting: Setting): Invocation {
  const { account, cwd } = setting;
  const [program, ...rest] = command;
  if (!program) throw new Error('it has neither a command nor a script');
  const path = findProgram(program, setting);
  // A program need not be readable.
  const head = unless(['EACCES'], () => account.act(() => readHead(path)));
  if (head !== undefined) checkInterpreter(head, path, setting);
  const env = Object.entries(setting.env).map(([name, value]) => `${name}=${value}`);
  if (account.prefix.length > 0 || !canSpawnInFolder) return throughEnv(command, env, setting);
  // As a shell does, for text that has no #! line.
  const isShellText = head !== undefined && !head.startsWith('#!') && !head.includes('\0');
  if (isShellText) return { path: '/bin/sh', args: ['/bin/sh', path, ...rest], env, enter: cwd };
  return { path, args: command, env, enter: cwd };
}

/**
 * No variable of the user's may act on a process that has the worker's rights, and anyone can read a process's
 * arguments. So each `NAME=value` travels as the value of `E0`, `E1`, …, which `env` unpacks once the account has changed.
 */
function throughEnv(command: readonly string[], pairs: readonly string[], { account, cwd }: Setting): Invocation {
  const unpack = ['-i --', ...pairs.map((_, index) => `\${E${index}}`)].join(' ');
  // env would take such a program for one more variable; nice just runs it.
  const relay = command[0]?.includes('=') ? ['/usr/bin/nice', '-n', '0', '--'] : [];
  const args = [...account.prefix, '/usr/bin/env', '-C', cwd, '-S', unpack, ...relay, ...command];
  return { path: args[0] ?? '', args, env: pairs.map((pair, index) => `E${index}=${pair}`) };
}

function readHead(path: string): string {
  const descriptor = openSync(path, constants.O_RDONLY | cautious);
  try {
    return headBuffer.toString('utf8', 0, readSync(descriptor, headBuffer));
  } finally {
    closeSync(descriptor);
  }
}

/** Searches as execvp does. */
function findProgram(program: string, { account, cwd, env }: Setting): string {
  const isPath = program.includes('/');
  let failure: string | undefined;
  for (const folder of isPath ? [''] : (env.PATH ?? '').split(':')) {
    const path = within(within(cwd, folder), program);
    const problem = problemWith(account, path, 'program');
    if (!problem) return path;
    if (isPath || problem === 'EACCES') failure = `${path}: ${describeErrno(problem)}`;
  }
  throw new Error(`cannot run ${failure ?? `${program} from the PATH: ${describeErrno('ENOENT')}`}`);
}

/** What the kernel would make of a `#!` line: a program, and all the rest as one argument. */
export function parseInterpreter(text: string): [program: string, ...option: string[]] | undefined {
  const [, program, option = ''] = /^#![ \t]*([^ \t\n\0]+)[ \t]*([^\n\0]*)/.exec(text) ?? [];
  return program === undefined ? undefined : option.trim() ? [program, option.trim()] : [program];
}

export function checkInterpreter(text: string, subject: string, { account, cwd }: Setting): void {
  const [interpreter] = parseInterpreter(text) ?? [];
  const problem = interpreter && problemWith(account, within(cwd, interpreter), 'program');
  if (!problem) return;
  // Quoted, to show the carriage return of a DOS line ending.
  throw new Error(
    `cannot run ${JSON.stringify(interpreter)}, the interpreter of ${subject}: ${describeErrno(problem)}`,
  );
}

function isSameFolder(account: Account, one: string, other: string): boolean {
  try {
    const [a, b] = account.act(() => [statSync(one), statSync(other)]);
    return one.startsWith('/') && a.dev === b.dev && a.ino === b.ino;
  } catch {
    return false;
  }
}

/** The errno that entering or executing `path` would give the account. */
function problemWith(account: Account, path: string, kind: 'directory' | 'program'): string | undefined {
  try {
    return account.act(() => {
      // Only a directory that may be entered has a `.` to look up.
      if (kind === 'directory') return void requireExecutable(`${path}/.`);
      const stats = statSync(path, { throwIfNoEntry: false });
      if (!stats?.isFile()) return stats ? 'EACCES' : 'ENOENT';
      return void requireExecutable(path);
    });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (!code) throw error;
    return code;
  }
}
