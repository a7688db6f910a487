// This process, and what Node does not tell of it, or tells wrongly. Without Linux's /proc, none of it is known.
import { isUtf8 } from 'node:buffer';
import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import type { ResourceLimit } from '../../protocol/job-context.js';
import type { JobContext } from '../../protocol/jobs.js';
import { UsageError } from '../failure.js';

/** Node puts this in place of bytes that are not UTF-8. */
const replacement = '\ufffd';

const limitLabels: Readonly<Record<ResourceLimit, string>> = {
  as: 'address space',
  core: 'core file size',
  cpu: 'cpu time',
  data: 'data size',
  fsize: 'file size',
  memlock: 'locked memory',
  nofile: 'open files',
  nproc: 'processes',
  rss: 'resident set',
  stack: 'stack size',
};

function readIfThere(path: string): string {
  return existsSync(path) ? readFileSync(path, 'utf8') : '';
}

function garbledIn(file: 'cmdline' | 'environ'): string[] {
  const path = `/proc/self/${file}`;
  if (!readIfThere(path).includes(replacement)) return [];
  const items = readFileSync(path, 'latin1')
    .split('\0')
    .map((item) => Buffer.from(item, 'latin1'));
  return items.filter((bytes) => !isUtf8(bytes)).map(String);
}

/** The word that follows `label`, in a table of /proc. */
function wordAfter(label: string, table: string): string | undefined {
  return table.split(`\n${label}`)[1]?.trimStart().split('\n', 1)[0]?.split(' ', 1)[0];
}

export function refuseGarbledArguments(): void {
  const [garbled] = process.argv.some((text) => text.includes(replacement)) ? garbledIn('cmdline') : [];
  if (garbled === undefined) return;
  throw new UsageError(
    `the argument ${JSON.stringify(garbled)} is not UTF-8, and would be changed on its way. Rename it, or match it with a pattern in a shell`,
  );
}

export function refuseGarbledDirectory(): void {
  if (!process.cwd().includes(replacement) || !existsSync('/proc/self/cwd')) return;
  if (!isUtf8(readlinkSync('/proc/self/cwd', 'buffer')))
    throw new UsageError(
      'the name of the current directory is not UTF-8; change to another, or give an absolute --cwd',
    );
}

/** The names of the variables that are not UTF-8. */
export function garbledVariables(): string[] {
  return garbledIn('environ').map((pair) => pair.split('=')[0] ?? '');
}

export function ownUmask(): number | undefined {
  const digits = wordAfter('Umask:', readIfThere('/proc/self/status'));
  return digits === undefined ? undefined : parseInt(digits, 8);
}

export function ownSoftLimits(): JobContext['limits'] {
  // Node raises its own limit on open files as it starts, so that one is the parent's.
  const [own, parents] = ['self', process.ppid].map((pid) => readIfThere(`/proc/${pid}/limits`));
  const found = Object.entries(limitLabels).flatMap(([name, label]) => {
    const value = wordAfter(`Max ${label}`, (name === 'nofile' ? parents : own) ?? '');
    return value === undefined ? [] : [[name, Number.isSafeInteger(Number(value)) ? Number(value) : null] as const];
  });
  return Object.fromEntries(found);
}

/** A job that requeues itself gets TERM at once, and must still hear that its request succeeded. KILL follows anyway. */
export function outlastOwnStop(): void {
  if (process.env.XCE_JOB_ID) process.on('SIGTERM', () => {});
}
