// The file by which an attempt outlives its keeper: a header, a line on its first process, and a line on its end.
// Release 1.0.0 ran each job under a shell, which wrote version 1 and may still be running.
import { appendFileSync, readFileSync, realpathSync } from 'node:fs';
import { requireKnownFormat } from '../../protocol/version.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import type { EndFact } from '../core/runner.js';
import { unless } from '../system/files.js';
import { firstMarkOf, isMarkOf } from '../system/marks.js';
import { findLeaderWritingTo, signalName, type ProcessIdentity } from '../system/proc.js';
import { pathsOf } from './paths.js';

const statusVersion = 2;

export interface Beginning extends ProcessIdentity {
  readonly mark?: number;
  readonly cgroup?: string;
}

export interface Status {
  /** Its first process is a shell of release 1.0.0, which needs no keeper. */
  readonly hasShell: boolean;
  readonly beginning?: Beginning;
  readonly end?: EndFact;
}

export function writeBeginning(path: string, beginning: Beginning): void {
  appendFileSync(path, `xce-status ${statusVersion}\n${JSON.stringify(beginning)}\n`, { mode: 0o600 });
}

/** It starts a line of its own, in case the last write was torn. */
export function writeEnd(path: string, end: EndFact): void {
  appendFileSync(path, `\nend ${JSON.stringify(end)}\n`, { mode: 0o600 });
}

/** Throws on a newer file: its job may still be running, and must not be reported as lost. */
export function readStatus(dataDir: string, key: AttemptKey): Status {
  const path = pathsOf(dataDir, key).status;
  const text = unless(['ENOENT'], () => readFileSync(path, 'utf8')) ?? '';
  const version = Number(/^xce-status (\d+)\n/.exec(text)?.[1]);
  requireKnownFormat(path, version, statusVersion);
  const end = parseLast<EndFact>(text, /^end (\{.*\})\n/gm);
  if (version !== 1) {
    const beginning = parseLast<Beginning>(text, /^(\{.*\})\n/gm);
    // In a copy of a directory, the processes are still those of the original's keeper.
    return {
      hasShell: false,
      beginning: isMarkOf(firstMarkOf(dataDir), beginning?.mark ?? 0) ? beginning : undefined,
      end,
    };
  }
  // A worker could die between starting the shell and noting its pid. The open status file still gives it away.
  const beginning = parseShell(text) ?? findLeaderWritingTo(realpathSync(path));
  return { hasShell: true, beginning, end: end ?? parseShellExit(text.replace(shellPattern, ''), key) };
}

function parseLast<Value>(text: string, pattern: RegExp): Value | undefined {
  try {
    return JSON.parse([...text.matchAll(pattern)].at(-1)?.[1] ?? '') as Value;
  } catch {
    return undefined;
  }
}

/** For a quick job, this line can be anywhere among the shell's. */
const shellPattern = /supervisor (\d+) (\d+) (\S+)\n/;
/** The shell's notice if any, the status, the shell's own times, and then those of its children. */
const exitPattern = /^(.+\n)?exit (\d+)\n.+\n(\d+)m([\d.]+)s (\d+)m([\d.]+)s\n/m;

function parseShell(text: string): ProcessIdentity | undefined {
  const [, pid, startTicks, bootId] = shellPattern.exec(text) ?? [];
  return bootId ? { pid: Number(pid), startTicks: Number(startTicks), bootId } : undefined;
}

function parseShellExit(text: string, key: AttemptKey): EndFact | undefined {
  const match = exitPattern.exec(text.slice(text.indexOf('\n') + 1));
  if (!match) return undefined;
  const number = (group: number): number => Number(match[group]);
  const usage = { cpuMs: Math.round(((number(3) + number(5)) * 60 + number(4) + number(6)) * 1000), maxRssBytes: 0 };
  // `$?` is 137 both for `exit 137` and for SIGKILL. Only the notice tells them apart.
  const isSignal = match[1] !== undefined && number(2) > 128;
  const exit = isSignal
    ? { exitCode: null, signal: signalName(number(2) - 128) }
    : { exitCode: number(2), signal: null };
  return { type: 'jobFinish', ...key, ...exit, usage };
}
