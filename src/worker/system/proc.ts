// All that is read of processes from Linux's /proc.
import { closeSync, existsSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { constants } from 'node:os';
import { unless } from './files.js';

/** The kernel reports times in ticks of this length, whatever its own timer runs at. */
const tickMs = 10;
const goneOrForeign = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM'];
const forkedWithoutExec = 0x40;

/** Pids are reused; these three together are not. */
export interface ProcessIdentity {
  readonly pid: number;
  readonly startTicks: number;
  readonly bootId: string;
}

export interface Process {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  readonly session: number;
  readonly isZombie: boolean;
  readonly isStopped: boolean;
  readonly hasFirstThread: boolean;
  readonly threads: number;
  readonly hasExeced: boolean;
  /** With that of the children that it has waited for. */
  readonly cpuMs: number;
  readonly startTicks: number;
}

let cachedBootId: string | undefined;

export function bootId(): string {
  return (cachedBootId ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim());
}

/** Undefined if the process is gone, or is hidden from this account. */
export function readOfProcess(pid: number, file: string): string | undefined {
  return unless(goneOrForeign, () => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
}

/** Needs no descriptor, and so cannot fail. A zombie counts. */
export function hasProcess(pid: number): boolean {
  return existsSync(`/proc/${pid}`);
}

export function findProcess(pid: number): Process | undefined {
  const text = readOfProcess(pid, 'stat');
  if (!text) return undefined;
  // The second field is the program's name, which may hold spaces and brackets. Numbers are as in proc(5).
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  const field = (number: number): number => Number(fields[number - 3]);
  return {
    pid,
    parent: field(4),
    group: field(5),
    session: field(6),
    // A process whose first thread has left shows as a zombie while its others run on.
    isZombie: fields[0] === 'Z' && field(20) <= 1,
    isStopped: fields[0] === 'T',
    hasFirstThread: fields[0] !== 'Z',
    threads: field(20),
    hasExeced: (field(9) & forkedWithoutExec) === 0,
    cpuMs: (field(14) + field(15) + field(16) + field(17)) * tickMs,
    startTicks: field(22),
  };
}

let sharedScan: Process[] | undefined;

/** Every live process of the machine. */
export function scanProcesses(): Process[] {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => findProcess(pid) ?? []).filter(({ isZombie }) => !isZombie);
}

/** One scan serves a whole synchronous run, so that many jobs cost no more than one. */
export function recentScan(): Process[] {
  if (!sharedScan) queueMicrotask(() => (sharedScan = undefined));
  return (sharedScan ??= scanProcesses());
}

/** Those of `scan` that pass `test`, and their descendants. */
export function familiesIn(scan: readonly Process[], test: (process: Process) => boolean): Process[] {
  const found = new Map(scan.filter(test).map((process) => [process.pid, process]));
  for (let before = 0; before < found.size;) {
    before = found.size;
    for (const process of scan) if (found.has(process.parent)) found.set(process.pid, process);
  }
  return [...found.values()];
}

function threadsOf(pid: number): number[] {
  return unless(goneOrForeign, () => readdirSync(`/proc/${pid}/task`))?.map(Number) ?? [];
}

/** Oldest first. Each child is listed under just one of its parent's threads. */
function childrenOfThread(pid: number, thread: number): number[] {
  return readOfProcess(pid, `task/${thread}/children`)?.match(/\d+/g)?.map(Number) ?? [];
}

const page = Buffer.allocUnsafe(4096);

/** The children of this process's own threads. They are asked for several times a job, so the files stay open. */
export class OwnChildren {
  private readonly descriptors = new Map<number, number>();

  /** Oldest first. */
  of(thread: number): number[] {
    const descriptor =
      this.descriptors.get(thread) ?? unless(goneOrForeign, () => openSync(`/proc/self/task/${thread}/children`, 'r'));
    if (descriptor === undefined) return [];
    this.descriptors.set(thread, descriptor);
    const length = readSync(descriptor, page, 0, page.length, 0);
    // One read gives at most a page, so a long list may go on.
    if (length > page.length / 2) return childrenOfThread(process.pid, thread);
    return length === 0
      ? []
      : page
          .toString('latin1', 0, length - 1)
          .split(' ')
          .map(Number);
  }

  forgetAllBut(threads: readonly number[]): void {
    for (const [thread, descriptor] of this.descriptors)
      if (!threads.includes(thread) && this.descriptors.delete(thread)) closeSync(descriptor);
  }
}

/** These processes and their descendants, parents first. It reads no other process. */
export function treesOf(roots: Iterable<number>): Process[] {
  const pids = new Set(roots);
  const found: Process[] = [];
  for (const pid of pids) {
    const process = findProcess(pid);
    if (!process) continue;
    found.push(process);
    for (const thread of process.threads === 1 ? [pid] : threadsOf(pid))
      for (const child of childrenOfThread(pid, thread)) pids.add(child);
  }
  return found;
}

/**
 * By group, which also reaches a child that is being forked just now. A job shares no group with anything else, except
 * that its first process is in the keeper's for a moment.
 */
export function signalGroups(processes: readonly Process[], signal: NodeJS.Signals): void {
  const targets = processes.map(({ pid, group }) => (group > 1 && group !== process.pid ? -group : pid));
  for (const target of new Set(targets)) unless(['ESRCH', 'EPERM'], () => process.kill(target, signal));
  // A process that is stopped could not act on a TERM, and would sit out its grace.
  if (signal === 'SIGTERM')
    signalEach(
      processes.filter(({ isStopped }) => isStopped),
      'SIGCONT',
    );
}

export function signalEach(processes: readonly Process[], signal: NodeJS.Signals): void {
  for (const { pid } of processes) unless(['ESRCH', 'EPERM'], () => process.kill(pid, signal));
}

export function hasHandler(pid: number, signal: NodeJS.Signals): boolean {
  const caught = /^SigCgt:\s*(\w+)/m.exec(readOfProcess(pid, 'status') ?? '')?.[1] ?? '0';
  return ((BigInt(`0x${caught}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}

export function signalName(number: number): string {
  return Object.entries(constants.signals).find(([, value]) => value === number)?.[0] ?? `SIG${number}`;
}

export function identify(pid: number): ProcessIdentity | undefined {
  const found = findProcess(pid);
  return found && { pid, startTicks: found.startTicks, bootId: bootId() };
}

export function isAlive(identity: ProcessIdentity): boolean {
  const found = identity.bootId === bootId() ? findProcess(identity.pid) : undefined;
  return found?.startTicks === identity.startTicks && !found.isZombie;
}

/** By the kernel's own count, which a change of the date does not disturb. */
export function ageMsOf({ startTicks }: ProcessIdentity): number {
  return Math.max(0, parseFloat(readFileSync('/proc/uptime', 'utf8')) * 1000 - startTicks * tickMs);
}

/** The live process that leads its group and has `path` as its standard error. */
export function findLeaderWritingTo(path: string): ProcessIdentity | undefined {
  const leader = recentScan().find(
    ({ pid, group }) => pid === group && unless(goneOrForeign, () => readlinkSync(`/proc/${pid}/fd/2`)) === path,
  );
  return leader && identify(leader.pid);
}

function bytesIn(text: string | undefined, field: string): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+) kB`, 'm').exec(text ?? '')?.[1] ?? 0) * 1024;
}

/** Only a live thread shows its process's memory. /proc takes its id as it takes a pid. */
function liveThreadOf({ pid, hasFirstThread }: Process): number {
  return hasFirstThread ? pid : (threadsOf(pid).find((thread) => thread !== pid) ?? pid);
}

export interface Resident {
  /** Anonymous and shared memory. */
  readonly heldBytes: number;
  readonly mappedFileBytes: number;
}

export function residentOf(process: Process): Resident {
  const status = readOfProcess(liveThreadOf(process), 'status');
  return {
    heldBytes: bytesIn(status, 'RssAnon') + bytesIn(status, 'RssShmem'),
    mappedFileBytes: bytesIn(status, 'RssFile'),
  };
}

export function ownPeakBytes(): number {
  return bytesIn(readOfProcess(process.pid, 'status'), 'VmHWM');
}

/** As `heldBytes`, with each page divided among those that share it. The kernel walks every page for this. */
export async function shareOf(process: Process): Promise<number> {
  const text = await readFile(`/proc/${liveThreadOf(process)}/smaps_rollup`, 'utf8').catch(() => undefined);
  // A process can hide its shares, as a setuid one does, but not its size.
  return text === undefined ? residentOf(process).heldBytes : bytesIn(text, 'Pss') - bytesIn(text, 'Pss_File');
}
