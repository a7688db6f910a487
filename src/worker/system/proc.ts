// All that the worker reads from Linux's /proc.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Usage } from '../core/runner.js';
import { unless } from './files.js';

/** The kernel reports times in ticks of this length, whatever its own timer runs at. */
const tickMs = 10;
const goneOrForeign = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM'];

/** Pids are reused; these three together are not. */
export interface ProcessIdentity {
  readonly pid: number;
  readonly startTicks: number;
  readonly bootId: string;
}

interface Stat {
  readonly pid: number;
  readonly isZombie: boolean;
  readonly group: number;
  /** With that of the children that it has waited for. */
  readonly cpuMs: number;
  readonly startTicks: number;
}

let cachedBootId: string | undefined;

function bootId(): string {
  return (cachedBootId ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim());
}

function read(pid: number, file: string): string | undefined {
  return unless(goneOrForeign, () => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
}

function readStat(pid: number): Stat | undefined {
  const text = read(pid, 'stat');
  if (!text) return undefined;
  // The second field is the program's name, which may hold spaces and brackets. Numbers are as in proc(5).
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  const field = (number: number): number => Number(fields[number - 3]);
  const cpuMs = (field(14) + field(15) + field(16) + field(17)) * tickMs;
  return { pid, isZombie: fields[0] === 'Z', group: field(5), cpuMs, startTicks: field(22) };
}

function liveProcesses(): Stat[] {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => readStat(pid) ?? []).filter(({ isZombie }) => !isZombie);
}

export function identify(pid: number): ProcessIdentity | undefined {
  const stat = readStat(pid);
  return stat && { pid, startTicks: stat.startTicks, bootId: bootId() };
}

/** `replaced` means that its pid may now be another process's, and so may the group of that number. */
export function fateOf(identity: ProcessIdentity): 'alive' | 'ended' | 'replaced' {
  if (identity.bootId !== bootId()) return 'replaced';
  const stat = readStat(identity.pid);
  if (stat && stat.startTicks !== identity.startTicks) return 'replaced';
  return !stat || stat.isZombie ? 'ended' : 'alive';
}

/** The live process that leads its group and has `path` as its standard error. */
export function findLeaderWritingTo(path: string): ProcessIdentity | undefined {
  const leader = liveProcesses().find(
    ({ pid, group }) => pid === group && unless(goneOrForeign, () => readlinkSync(`/proc/${pid}/fd/2`)) === path,
  );
  return leader && identify(leader.pid);
}

/** What each of `groups` that has a live member uses now. A group's leader is a supervisor, whose memory is left out. */
export function measureGroups(groups: ReadonlySet<number>): Map<number, Usage> {
  const usages = new Map<number, Usage>();
  for (const { pid, group, cpuMs } of liveProcesses()) {
    if (!groups.has(group)) continue;
    const rssKibibytes = pid === group ? 0 : Number(/^VmRSS:\s*(\d+)/m.exec(read(pid, 'status') ?? '')?.[1] ?? 0);
    const sum = usages.get(group) ?? { cpuMs: 0, maxRssBytes: 0 };
    usages.set(group, { cpuMs: sum.cpuMs + cpuMs, maxRssBytes: sum.maxRssBytes + rssKibibytes * 1024 });
  }
  return usages;
}
