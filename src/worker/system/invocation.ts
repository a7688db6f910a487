import { accessSync, constants, statSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import type { Launch } from '../../protocol/worker-messages.js';
import { readPart, unless } from './files.js';

/** The kernel reads this much of a file to find its `#!` line. */
const interpreterLineBytes = 256;

export interface Invocation {
  readonly command: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
}

export type BaseEnvironment = Readonly<Record<'PATH' | 'HOME' | 'USER' | 'LANG', string>>;

/** All that a job inherits from the worker. */
export function baseEnvironment(): BaseEnvironment {
  // A container can run as a uid that has no account.
  const account = unless(['ERR_SYSTEM_ERROR'], () => userInfo());
  const { PATH, HOME, USER, LANG } = process.env;
  return {
    PATH: PATH ?? '/usr/local/bin:/usr/bin:/bin',
    HOME: HOME ?? account?.homedir ?? '/',
    USER: account?.username ?? USER ?? String(process.getuid?.()),
    LANG: LANG ?? 'C.UTF-8',
  };
}

/**
 * Works out what to run, and throws if that cannot work. The checks come first because, behind a supervisor, a failed
 * exec looks like a job that exited with 126 or 127.
 */
export function prepareInvocation(launch: Launch, base: BaseEnvironment, scriptPath: string): Invocation {
  const env = { ...base, ...launch.env, XCE_JOB_ID: launch.id, XCE_ATTEMPT: String(launch.attempt) };
  const cwd = resolve(base.HOME, launch.cwd ?? '.');
  const cwdProblem = problemWith(cwd, 'directory');
  if (cwdProblem) throw new Error(`cannot enter ${cwd}: ${describeErrno(cwdProblem)}`);

  const command = launch.script === undefined ? (launch.command ?? []) : storeScript(launch.script, scriptPath);
  const [program] = command;
  if (!program) throw new Error('it has neither a command nor a script');
  checkInterpreter(findProgram(program, cwd, env.PATH), cwd);
  return { command, cwd, env };
}

/** Such as `ENOENT (no such file or directory)`. */
export function describeErrno(code: string): string {
  const meaning = [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1];
  return meaning ? `${code} (${meaning})` : code;
}

function storeScript(script: string, path: string): string[] {
  writeFileSync(path, script, { mode: 0o700 });
  return script.startsWith('#!') ? [path] : ['/bin/sh', path];
}

/** Searches as execvp does. */
function findProgram(program: string, cwd: string, searchPath: string): string {
  const isPath = program.includes('/');
  let failure: string | undefined;
  for (const folder of isPath ? [''] : searchPath.split(':')) {
    const path = within(within(cwd, folder), program);
    const problem = problemWith(path, 'program');
    if (!problem) return path;
    if (isPath || problem === 'EACCES') failure = `${path}: ${describeErrno(problem)}`;
  }
  throw new Error(`cannot run ${failure ?? `${program} from the PATH: ${describeErrno('ENOENT')}`}`);
}

function checkInterpreter(path: string, cwd: string): void {
  // A program need not be readable.
  const head = unless(['EACCES'], () => readPart(path, 0, interpreterLineBytes));
  const interpreter = /^#![ \t]*([^ \t\n\0]+)/.exec(head?.bytes.toString() ?? '')?.[1];
  const problem = interpreter && problemWith(within(cwd, interpreter), 'program');
  if (!problem) return;
  // Quoted, to show the carriage return of a DOS line ending.
  throw new Error(`cannot run ${JSON.stringify(interpreter)}, the interpreter of ${path}: ${describeErrno(problem)}`);
}

/** Unlike `resolve`, it leaves `..` to the kernel, which follows links first. */
function within(folder: string, path: string): string {
  if (path === '') return folder;
  return path.startsWith('/') ? path : `${folder}/${path}`;
}

/** The errno that entering or executing `path` would give. */
function problemWith(path: string, kind: 'directory' | 'program'): string | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return 'ENOENT';
    if (kind === 'directory' && !stats.isDirectory()) return 'ENOTDIR';
    if (kind === 'program' && !stats.isFile()) return 'EACCES';
    accessSync(path, constants.X_OK);
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code ?? 'EINVAL';
  }
}
