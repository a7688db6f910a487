// The shell process that leads a job's session and first process group, and the status file that it leaves.
import { spawn, type ChildProcess } from 'node:child_process';
import { constants } from 'node:os';
import { handOver } from './hand-over.js';
import type { Invocation } from './invocation.js';
import type { ProcessIdentity } from './proc.js';

/**
 * Its standard output is the job's output, and its standard error the status file.
 *
 * - It keeps the worker's account, so a job of another account can neither signal it nor reach the status file.
 * - Signals to the group are trapped rather than ignored, since a job would inherit "ignored".
 * - The job runs in a subshell, so that the shell's own notice of a death by signal goes to the status file.
 * - Its last act kills the group: itself and any stragglers. After a TERM they are owed a grace, which the worker keeps.
 */
const scriptAround = (subshell: string): string => `trap : HUP INT QUIT USR1 USR2 PIPE ALRM
trap stopping=1 TERM
(exec 2>&1; ${subshell})
echo "exit $?" >&2
times >&2
[ "$stopping" ] || kill -s KILL 0`;

/** Jobs outlive upgrades, so the layout is versioned. */
export const statusVersion = 1;
export const statusHeader = `xce-status ${statusVersion}\n`;

export interface Exit {
  readonly exitCode: number | null;
  readonly signal: string | null;
  readonly cpuMs: number;
}

export function spawnSupervisor(invocation: Invocation, output: number, status: number): ChildProcess {
  const { subshell, args, carriers } = handOver(invocation);
  return spawn('/bin/sh', ['-c', scriptAround(subshell), 'xce-supervisor', ...args], {
    cwd: '/',
    env: carriers,
    stdio: ['ignore', output, status],
    detached: true,
  });
}

/** The worker adds this line, which for a quick job can land anywhere among the supervisor's. */
export function identityLine({ pid, startTicks, bootId }: ProcessIdentity): string {
  return `supervisor ${pid} ${startTicks} ${bootId}\n`;
}

const identityPattern = /supervisor (\d+) (\d+) (\S+)\n/;
/** The shell's notice if any, the status, the shell's own times, and then those of its children. */
const exitPattern = /^(.+\n)?exit (\d+)\n.+\n(\d+)m([\d.]+)s (\d+)m([\d.]+)s\n/m;

export function parseStatus(text: string): { identity?: ProcessIdentity; exit?: Exit } {
  if (!text.startsWith(statusHeader)) return {};
  const [, pid, startTicks, bootId] = identityPattern.exec(text) ?? [];
  return {
    identity: bootId ? { pid: Number(pid), startTicks: Number(startTicks), bootId } : undefined,
    exit: parseExit(text.slice(statusHeader.length).replace(identityPattern, '')),
  };
}

function parseExit(text: string): Exit | undefined {
  const match = exitPattern.exec(text);
  if (!match) return undefined;
  const number = (group: number): number => Number(match[group]);
  const cpuMs = Math.round(((number(3) + number(5)) * 60 + number(4) + number(6)) * 1000);
  // `$?` is 137 both for `exit 137` and for SIGKILL. Only the notice tells them apart.
  if (match[1] === undefined || number(2) <= 128) return { exitCode: number(2), signal: null, cpuMs };
  return { exitCode: null, signal: signalName(number(2) - 128), cpuMs };
}

function signalName(number: number): string {
  return Object.entries(constants.signals).find(([, value]) => value === number)?.[0] ?? `SIG${number}`;
}
