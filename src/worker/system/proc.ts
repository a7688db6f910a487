// All that the worker reads from Linux's /proc.
import { closeSync, openSync, readdirSync, readFile, readFileSync, readlinkSync, statSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Usage } from '../../protocol/jobs.js';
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
  readonly hasFirstThread: boolean;
  readonly group: number;
  readonly session: number;
  /** With that of the children that it has waited for. */
  readonly cpuMs: number;
  readonly startTicks: number;
}

let cachedBootId: string | undefined;

export function bootId(): string {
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
  // A process whose first thread has left shows as a zombie while its others run on.
  const isZombie = fields[0] === 'Z' && field(20) <= 1;
  return {
    pid,
    isZombie,
    hasFirstThread: fields[0] !== 'Z',
    group: field(5),
    session: field(6),
    cpuMs,
    startTicks: field(22),
  };
}

let sharedScan: Stat[] | undefined;

/** One scan serves a whole synchronous run, so that cancelling many jobs at once does not stall the worker. */
function liveProcesses(): Stat[] {
  if (sharedScan) return sharedScan;
  queueMicrotask(() => (sharedScan = undefined));
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return (sharedScan = pids.flatMap((pid) => readStat(pid) ?? []).filter(({ isZombie }) => !isZombie));
}

export function identify(pid: number): ProcessIdentity | undefined {
  const stat = readStat(pid);
  return stat && { pid, startTicks: stat.startTicks, bootId: bootId() };
}

/** By the kernel's own count, which neither a restart of the worker nor a change of the date disturbs. */
export function ageMsOf({ startTicks }: ProcessIdentity): number {
  return Math.max(0, parseFloat(readFileSync('/proc/uptime', 'utf8')) * 1000 - startTicks * tickMs);
}

/** `replaced` means that its pid may now be another process's, and so may the group and session of that number. */
export function fateOf(identity: ProcessIdentity): 'alive' | 'ended' | 'replaced' {
  if (identity.bootId !== bootId()) return 'replaced';
  // The end of every job comes here, and an exception costs more than a look.
  if (!statSync(`/proc/${identity.pid}`, { throwIfNoEntry: false })) return 'ended';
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

function bytesIn(text: string | undefined, field: string): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+) kB`, 'm').exec(text ?? '')?.[1] ?? 0) * 1024;
}

/** A session's leader is a supervisor, which is left out of the memory and of `pids`. */
export interface SessionMeasure extends Usage {
  readonly pids: number[];
  /** Besides the supervisor's. Programs such as `timeout` and `ninja` form their own. */
  readonly otherGroups: Set<number>;
}

/** What each of `sessions` that has a live member uses now. */
export function measureSessions(sessions: ReadonlySet<number>): Map<number, SessionMeasure> {
  const measures = new Map<number, SessionMeasure>();
  for (const { pid, hasFirstThread, group, session, cpuMs } of liveProcesses()) {
    if (!sessions.has(session)) continue;
    const sum = measures.get(session) ?? { cpuMs: 0, maxRssBytes: 0, pids: [], otherGroups: new Set() };
    measures.set(session, sum);
    sum.cpuMs += cpuMs;
    if (pid === session) continue;
    const thread = hasFirstThread ? pid : laterThreadOf(pid);
    sum.maxRssBytes += bytesIn(read(thread, 'status'), 'VmRSS');
    sum.pids.push(thread);
    if (group !== session) sum.otherGroups.add(group);
  }
  return measures;
}

/** Only a live thread shows its process's memory. /proc takes its id as it takes a pid. */
function laterThreadOf(pid: number): number {
  return Number(unless(goneOrForeign, () => readdirSync(`/proc/${pid}/task`))?.find((id) => id !== `${pid}`) ?? pid);
}

/** The memory of `pids`, with each page divided among those that share it, and without mapped files. */
export async function proportionalBytes(pids: readonly number[]): Promise<number> {
  let bytes = 0;
  for (const pid of pids) bytes += await shareOf(pid);
  return bytes;
}

async function shareOf(pid: number): Promise<number> {
  // Opened on this thread, since another might open it just while the worker acts as some account.
  const descriptor = unless(goneOrForeign, () => openSync(`/proc/${pid}/smaps_rollup`, 'r'));
  if (descriptor === undefined) {
    // A process can hide its shares, as a setuid one does, but not its size.
    const status = read(pid, 'status');
    return bytesIn(status, 'RssAnon') + bytesIn(status, 'RssShmem');
  }
  try {
    // The kernel walks every page for this, so it is read on another thread. It fails once the process has ended.
    const text = await promisify(readFile)(descriptor, 'utf8').catch(() => undefined);
    return bytesIn(text, 'Pss') - bytesIn(text, 'Pss_File');
  } finally {
    closeSync(descriptor);
  }
}
