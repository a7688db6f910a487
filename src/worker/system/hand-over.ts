// How a supervisor's subshell becomes the job, with exactly the job's directory, variables and arguments.
//
// A shell drops, adds and obeys variables, and anyone can read a process's arguments. So each `NAME=value` crosses the
// supervisor as the value of a carrier `E0`, `E1`, …, which is expanded once and unsplit. No text of the user's is ever
// part of the shell text.
import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { basename } from 'node:path';
import type { Invocation } from './invocation.js';

interface HandOver {
  readonly subshell: string;
  readonly args: readonly string[];
  readonly carriers: Readonly<Record<string, string>>;
}

/** Any name that a shell can set, except a carrier's and the two whose values dash keeps for itself. */
const plainName = /^(?!(E\d+|OPTIND|LINENO)$)[A-Za-z_]\w*$/;

let cachedIsDash: boolean | undefined;

export function requireEnvTool(): void {
  if (spawnSync('/usr/bin/env', ['-S', '-i --'], { stdio: 'ignore' }).status === 0) return;
  throw new Error('a worker needs a /usr/bin/env that takes -S; install GNU coreutils 8.30 or later');
}

export function handOver(invocation: Invocation): HandOver {
  const pairs = Object.entries(invocation.env).map(([name, value]) => `${name}=${value}`);
  const carriers = Object.fromEntries(pairs.map((pair, index) => [`E${index}`, pair]));
  return { carriers, ...(needsEnvTool(invocation) ? throughEnv : direct)(invocation, Object.keys(carriers)) };
}

/** Other shells than dash have many variables of their own. Dash reads `%` in a PATH, and a leading `-`, as options. */
function needsEnvTool({ account, command, env }: Invocation): boolean {
  cachedIsDash ??= basename(realpathSync('/bin/sh')) === 'dash';
  if (!cachedIsDash || account.prefix.length > 0 || command[0]?.startsWith('-') || env.PATH?.includes('%')) return true;
  return !Object.keys(env).every((name) => plainName.test(name));
}

/** Spares one of a job's three execs. */
function direct({ command, cwd }: Invocation, carriers: string[]): Omit<HandOver, 'carriers'> {
  const steps = [
    'cd -P "$1" || exit 125',
    'shift',
    'unset PWD OLDPWD',
    `export ${carriers.map((carrier) => `"$${carrier}"`).join(' ')}`,
    `unset ${carriers.join(' ')}`,
    'exec "$@"',
  ];
  return { subshell: steps.join('; '), args: [cwd, ...command] };
}

/** `env -S` expands the carriers after the account has changed, so none acts on a process with the worker's rights. */
function throughEnv({ account, command, cwd }: Invocation, carriers: string[]): Omit<HandOver, 'carriers'> {
  const unpack = ['-i --', ...carriers.map((carrier) => `\${${carrier}}`)].join(' ');
  // env would take such a program for one more variable; nice just runs it.
  const relay = command[0]?.includes('=') ? ['/usr/bin/nice', '-n', '0', '--'] : [];
  const args = [...account.prefix, '/usr/bin/env', '-C', cwd, '-S', unpack, ...relay, ...command];
  return { subshell: 'exec "$@"', args };
}
