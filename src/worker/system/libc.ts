// The system calls that Node lacks. Constants and layouts are those of 64-bit Linux with glibc.
import { closeSync, constants as fileConstants } from 'node:fs';
import { constants } from 'node:os';
import koffi from 'koffi';
import type { ResourceLimit } from '../../protocol/job-context.js';
import type { TerminalSize } from '../../protocol/steps.js';
import { unless } from './files.js';
import { signalName } from './proc.js';

const libc = koffi.load('libc.so.6');

type Call = (...args: unknown[]) => number;

/** Where two names share a number, the first is Node's. */
const errnoNames = new Map(
  Object.entries(constants.errno)
    .reverse()
    .map(([name, errno]) => [errno, name]),
);

function failure(errno: number, syscall: string): Error {
  const code = errnoNames.get(errno) ?? `errno ${errno}`;
  return Object.assign(new Error(`${syscall}: ${code}`), { code, syscall });
}

/** Binds a function so that it throws as Node's own do. Most return −1 and set errno, and some return the errno. */
function bind(declaration: string, reportsBy: 'errno' | 'result' = 'errno'): Call {
  const call = libc.func(declaration) as Call;
  const name = /(\w+)\(/.exec(declaration)?.[1] ?? declaration;
  return (...args) => {
    const result = call(...args);
    if (reportsBy === 'errno' ? result >= 0 : result === 0) return result;
    throw failure(reportsBy === 'errno' ? koffi.errno() : result, name);
  };
}

const c = {
  faccessat: bind('int faccessat(int, const char *, int, int)'),
  fcntl: bind('int fcntl(int, int, long)'),
  getaffinity: bind('int sched_getaffinity(int, size_t, void *)'),
  getgrouplist: bind('int getgrouplist(const char *, uint, void *, void *)'),
  getpwnam: bind('int getpwnam_r(const char *, void *, void *, size_t, void *)', 'result'),
  getxattr: bind('int getxattr(const char *, const char *, void *, size_t)'),
  lockf: bind('int lockf(int, int, long)'),
  mkfifo: bind('int mkfifo(const char *, uint)'),
  pipe: bind('int pipe2(void *, int)'),
  prctl: bind('int prctl(int, long, long, long, long)'),
  prlimit: bind('int prlimit(int, int, void *, void *)'),
  setaffinity: bind('int sched_setaffinity(int, size_t, void *)'),
  setgroups: bind('int syscall(long, size_t, void *)'),
  syscall: bind('int syscall(long, long, long, long)'),
  umask: bind('int umask(uint)'),
  wait4: bind('int wait4(int, void *, int, void *)'),
  waitid: libc.func('int waitid(int, int, void *, int)') as Call,
};

/** What the calls of every launch fill in. An array for native code costs more to make than most of these calls do. */
const [ends, info, status, newPid] = [new Int32Array(2), new Int32Array(32), new Int32Array(1), new Int32Array(1)];
const [usage, limit, actions] = [new BigInt64Array(18), new BigUint64Array(2), Buffer.alloc(128)];

const closeOnExec = 0o2000000;
const [noHang, exited, noWait] = [1, 4, 0x1000000];

export const setUmask: (mask: number) => number = c.umask;

export function makeFifo(path: string): void {
  c.mkfifo(path, 0o600);
}

export function makePipe(): { readEnd: number; writeEnd: number } {
  c.pipe(ends, closeOnExec);
  const [readEnd = -1, writeEnd = -1] = ends;
  return { readEnd, writeEnd };
}

export function stopBlocking(descriptor: number): void {
  c.fcntl(descriptor, 4, 0o4000);
}

export function closeAtExec(descriptor: number): void {
  c.fcntl(descriptor, 2, 1);
}

export function duplicate(descriptor: number): number {
  return c.fcntl(descriptor, 1030, 3);
}

const terminals = {
  open: bind('int posix_openpt(int)'),
  unlock: bind('int unlockpt(int)'),
  name: bind('int ptsname_r(int, void *, size_t)', 'result'),
  getModes: bind('int tcgetattr(int, void *)'),
  setModes: bind('int tcsetattr(int, int, void *)'),
  control: bind('int ioctl(int, ulong, void *)'),
};

/** A new pseudo-terminal: its master, which does not block, and the path of its slave. */
export function makeTerminal(size: TerminalSize): { master: number; path: string } {
  const { O_RDWR, O_NOCTTY, O_NONBLOCK } = fileConstants;
  const master = terminals.open(O_RDWR | O_NOCTTY | O_NONBLOCK | closeOnExec);
  try {
    const [name, modes, erasesUtf8] = [Buffer.alloc(64), new Uint32Array(32), 0x4000];
    terminals.unlock(master);
    terminals.name(master, name, name.length);
    terminals.getModes(master, modes);
    modes[0] = (modes[0] ?? 0) | erasesUtf8;
    terminals.setModes(master, 0, modes);
    setTerminalSize(master, size);
    return { master, path: name.toString('utf8', 0, name.indexOf(0)) };
  } catch (error) {
    closeSync(master);
    throw error;
  }
}

/** The kernel tells the terminal's foreground processes, by SIGWINCH. */
export function setTerminalSize(descriptor: number, { rows, columns }: TerminalSize): void {
  terminals.control(descriptor, process.arch === 'ppc64' ? 0x80087467 : 0x5414, Uint16Array.of(rows, columns, 0, 0));
}

/** Throws EAGAIN if another process has it. No child inherits this kind of lock, even before its exec. */
export function lockForProcess(descriptor: number): void {
  c.lockf(descriptor, 2, 0);
}

export function readAttribute(path: string, name: string): string {
  const value = Buffer.alloc(64);
  return value.toString('utf8', 0, c.getxattr(path, name, value, value.length));
}

/** Unlike access(2), it goes by the effective ids. */
export function requireExecutable(path: string): void {
  c.faccessat(-100, path, 1, 0x200);
}

/** From now on, a descendant whose parent ends becomes this process's child, and not init's. */
export function becomeSubreaper(): void {
  c.prctl(36, 1, 0, 0, 0);
}

/** A child that has ended, left unreaped so that /proc still shows it. */
export function peekAtEndedChild(): number | undefined {
  info[4] = 0;
  // It fails only if there is no child at all.
  c.waitid(0, 0, info, exited | noHang | noWait);
  return info[4] || undefined;
}

/** Blocks this thread until the child has ended, and leaves it unreaped. It returns too if another thread reaps it. */
export function awaitEnd(pid: number): void {
  c.waitid(1, pid, info, exited | noWait);
}

export interface Exit {
  readonly exitCode: number | null;
  readonly signal: string | null;
}

/** Its use includes that of all the descendants that were waited for. */
export interface Reaped extends Exit {
  readonly cpuMs: number;
  readonly maxRssBytes: number;
}

export function reap(pid: number): Reaped {
  c.wait4(pid, status, noHang, usage);
  const [word = 0] = status;
  const field = (index: number): number => Number(usage[index]);
  return {
    ...(word & 0x7f ? { exitCode: null, signal: signalName(word & 0x7f) } : { exitCode: word >> 8, signal: null }),
    cpuMs: (field(0) + field(2)) * 1000 + (field(1) + field(3)) / 1000,
    maxRssBytes: field(4) * 1024,
  };
}

type Resource = ResourceLimit | 'locks';

const resources: readonly Resource[] = 'cpu fsize data stack core rss nproc nofile memlock as locks'.split(
  ' ',
) as Resource[];
const unlimited = 2n ** 64n - 1n;

/** Quicker than /proc. Undefined if the process is gone, or is another account's. */
export function softLimitOf(pid: number, resource: Resource): number | undefined {
  return unless(
    ['ESRCH', 'EPERM', 'EACCES'],
    () => (c.prlimit(pid, resources.indexOf(resource), null, limit), Number(limit[0])),
  );
}

/** Null asks for no limit. The process gets no more than its hard limit. Pid 0 is this process. */
export function setSoftLimit(pid: number, resource: Resource, wanted: number | null): void {
  c.prlimit(pid, resources.indexOf(resource), null, limit);
  const [soft, hard = unlimited] = limit;
  limit[0] = wanted === null || wanted > hard ? hard : BigInt(wanted);
  if (limit[0] !== soft) c.prlimit(pid, resources.indexOf(resource), limit, null);
}

const cpuMaskBytes = 1024;

export function allowedCpus(): number[] {
  const mask = new Uint8Array(cpuMaskBytes);
  c.getaffinity(0, mask.length, mask);
  return Array.from({ length: 8 * mask.length }, (_, cpu) => cpu).filter(
    (cpu) => (mask[cpu >> 3] ?? 0) & (1 << (cpu % 8)),
  );
}

export function pinToCpus(pid: number, cpus: readonly number[]): void {
  const mask = new Uint8Array(cpuMaskBytes);
  for (const cpu of cpus) mask[cpu >> 3] = (mask[cpu >> 3] ?? 0) | (1 << (cpu % 8));
  c.setaffinity(pid, mask.length, mask);
}

export interface Ids {
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
}

const maxGroups = 65_536;

/** It can hang, as a name service can. */
export function findAccount(name: string): (Ids & { name: string; home: string }) | undefined {
  const [entry, texts, found] = [Buffer.alloc(48), Buffer.alloc(65_536), new BigUint64Array(1)];
  c.getpwnam(name, entry, texts, texts.length, found);
  if (found[0] === 0n) return undefined;
  const text = (offset: number): string => koffi.decode(entry, offset, 'const char *') as string;
  const [uid, gid] = [entry.readUInt32LE(16), entry.readUInt32LE(20)];
  const groups = new Uint32Array(maxGroups);
  const count = c.getgrouplist(name, gid, groups, Int32Array.of(maxGroups));
  return { name: text(0), home: text(32), uid, gid, groups: [...groups.subarray(0, count)] };
}

const callNumbers: Partial<Record<string, { setgroups: number; setresuid: number; setresgid: number }>> = {
  x64: { setgroups: 116, setresuid: 117, setresgid: 119 },
  arm64: { setgroups: 159, setresuid: 147, setresgid: 149 },
  ppc64: { setgroups: 81, setresuid: 164, setresgid: 169 },
};

/** For a process of root's. It bypasses the C library, which would change the ids of every thread. */
export function setEffectiveIdsOfThread({ uid, gid, groups }: Ids): void {
  const numbers = callNumbers[process.arch];
  if (!numbers) throw new Error(`jobs cannot run under their owners' accounts on ${process.arch}`);
  c.syscall(numbers.setresuid, -1, 0, -1);
  c.setgroups(numbers.setgroups, groups.length, Uint32Array.from(groups));
  c.syscall(numbers.setresgid, -1, gid, -1);
  c.syscall(numbers.setresuid, -1, uid, -1);
}

const spawning = {
  spawn: bind('int posix_spawn(void *, const char *, void *, void *, const char **, const char **)', 'result'),
  init: bind('int posix_spawn_file_actions_init(void *)', 'result'),
  destroy: bind('int posix_spawn_file_actions_destroy(void *)', 'result'),
  open: bind('int posix_spawn_file_actions_addopen(void *, int, const char *, int, uint)', 'result'),
  copy: bind('int posix_spawn_file_actions_adddup2(void *, int, int)', 'result'),
};

const enterFolder = ((): Call | undefined => {
  try {
    return bind('int posix_spawn_file_actions_addchdir_np(void *, const char *)', 'result');
  } catch {
    return undefined;
  }
})();

/** False before glibc 2.29. */
export const canSpawnInFolder = enterFolder !== undefined;

/** A session of its own, with no signal blocked or ignored. */
const spawnAttributes = ((): Buffer => {
  const [attributes, setSession, setDefaults, setMask] = [Buffer.alloc(512), 0x80, 0x4, 0x8];
  bind('int posix_spawnattr_init(void *)', 'result')(attributes);
  bind('int posix_spawnattr_setsigdefault(void *, void *)', 'result')(attributes, Buffer.alloc(128, 0xff));
  bind('int posix_spawnattr_setflags(void *, short)', 'result')(attributes, setSession | setDefaults | setMask);
  return attributes;
})();

/** What a new process does before its exec. */
export type SpawnStep =
  | { readonly copy: number; readonly to: number }
  | { readonly read: string; readonly to: number }
  // It leads a session by then, so this becomes its controlling terminal.
  | { readonly terminal: string; readonly to: number }
  | { readonly enter: string };

export interface Program {
  readonly path: string;
  readonly args: readonly string[];
  /** Each is `NAME=value`. */
  readonly env: readonly string[];
}

/**
 * Blocks this thread until the exec, and throws if that or a step fails. No memory is copied, as it is by a fork.
 * `onReady` is called at the last moment before the process is made.
 */
export function spawnProcess({ path, args, env }: Program, steps: readonly SpawnStep[], onReady?: () => void): number {
  spawning.init(actions);
  try {
    for (const step of steps) {
      if ('copy' in step) spawning.copy(actions, step.copy, step.to);
      else if ('read' in step) spawning.open(actions, step.to, step.read, 0, 0);
      else if ('terminal' in step) spawning.open(actions, step.to, step.terminal, fileConstants.O_RDWR, 0);
      else enterFolder?.(actions, step.enter);
    }
    onReady?.();
    spawning.spawn(newPid, path, actions, spawnAttributes, [...args, null], [...env, null]);
    return newPid[0] ?? 0;
  } finally {
    spawning.destroy(actions);
  }
}
