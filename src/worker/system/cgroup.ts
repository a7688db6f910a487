// A cgroup v2 tree that has been delegated to the worker. It holds one group for the worker and its keeper, and one for
// each attempt.
//
// The tree is flat on purpose. Before systemd 254, a service can restart only once the tree's controllers are off, which
// the kernel refuses if a group below uses them for children of its own. The keeper sets the limits again later.
import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { unless } from './files.js';
import { readAttribute } from './libc.js';

const daemonsGroup = 'xce-daemons';
const controllers = ['memory', 'cpu', 'cpuset'];
const cpuPeriodUs = 100_000;

const read = (folder: string, file: string): string =>
  unless(['ENOENT', 'ENODEV'], () => readFileSync(`${folder}/${file}`, 'utf8')) ?? '';

/** False if the kernel has no such file, as when it is old or the controller is off. */
function write(folder: string, file: string, value: string | number): boolean {
  // Only root could also open `cgroup.kill` for reading.
  const descriptor = unless(['ENOENT'], () => openSync(`${folder}/${file}`, constants.O_WRONLY));
  if (descriptor === undefined) return false;
  try {
    writeFileSync(descriptor, `${value}`);
    return true;
  } finally {
    closeSync(descriptor);
  }
}

/** Where cgroup v2 is mounted, and this process's group as a path from there. */
export function ownGroup(): { mount: string; group: string } | undefined {
  const path = /^0::(\/.*)$/m.exec(read('/proc/self', 'cgroup'))?.[1];
  const [, root, mount] = /^(?:\S+ ){3}(\S+) (\S+) .* - cgroup2 /m.exec(read('/proc/self', 'mountinfo')) ?? [];
  return path && root && mount ? { mount, group: join('/', relative(root, path)) } : undefined;
}

/** The whole CPUs that a group and those above it allow. Node 20 counts a cpuset, but not such a quota. */
export function cpuQuota(mount: string, group: string): number {
  const [, quota, period] = /^(\d+) (\d+)/.exec(unless(['EACCES'], () => read(mount + group, 'cpu.max')) ?? '') ?? [];
  const own = quota ? Math.max(1, Math.floor(Number(quota) / Number(period))) : Infinity;
  return group === '/' ? own : Math.min(own, cpuQuota(mount, dirname(group)));
}

/** systemd owns every group that it has not labelled as delegated. Without it, a group that we have alone is ours. */
function isDelegated(tree: string): boolean {
  if (!existsSync('/run/systemd/system')) return true;
  const isLabelled = (name: string): boolean =>
    unless(['ENODATA', 'ENOTSUP', 'EACCES'], () => readAttribute(tree, name)) === '1';
  return isLabelled('user.delegate') || isLabelled('trusted.delegate');
}

/** Moves this process into a group of its own within its tree, and returns the tree. Throws why there is none. */
export function claimCgroupTree(): string {
  const found = ownGroup();
  const own = found && resolve(found.mount + found.group);
  const tree = own && basename(own) === daemonsGroup ? dirname(own) : own;
  const available = tree === undefined ? [] : read(tree, 'cgroup.controllers').split(/\s/);
  if (tree === undefined || !available.includes('memory'))
    throw new Error('it has no cgroup v2 with a memory controller');
  // Only the machine's root group has no type.
  if (!read(tree, 'cgroup.type') || !isDelegated(tree)) throw new Error(`${tree} is not delegated to it`);
  const others =
    read(tree, 'cgroup.procs')
      .match(/\d+/g)
      ?.filter((pid) => Number(pid) !== process.pid) ?? [];
  if (others.length > 0) throw new Error(`it shares ${tree} with other processes`);
  unless(['EEXIST'], () => mkdirSync(`${tree}/${daemonsGroup}`));
  write(`${tree}/${daemonsGroup}`, 'cgroup.procs', process.pid);
  for (const name of controllers) if (available.includes(name)) write(tree, 'cgroup.subtree_control', `+${name}`);
  return tree;
}

export interface CgroupLimits {
  readonly memoryBytes: number | undefined;
  readonly cpus: number | undefined;
  readonly pinnedTo: readonly number[] | undefined;
}

/** The group of one attempt. */
export class Cgroup {
  constructor(readonly path: string) {}

  create(limits: CgroupLimits): void {
    unless(['EEXIST'], () => mkdirSync(this.path));
    this.limit(limits);
  }

  admit(pid: number): void {
    writeFileSync(`${this.path}/cgroup.procs`, `${pid}`);
  }

  limit({ memoryBytes, cpus, pinnedTo }: CgroupLimits): void {
    if (memoryBytes !== undefined) {
      write(this.path, 'memory.max', memoryBytes);
      write(this.path, 'memory.swap.max', 0);
      write(this.path, 'memory.oom.group', 1);
    }
    const isPinned = pinnedTo !== undefined && write(this.path, 'cpuset.cpus', pinnedTo.join());
    if (!isPinned && cpus !== undefined) write(this.path, 'cpu.max', `${cpus * cpuPeriodUs} ${cpuPeriodUs}`);
  }

  holds(pid: number): boolean {
    return read(`/proc/${pid}`, 'cgroup').includes(`/${basename(this.path)}\n`);
  }

  get isPopulated(): boolean {
    return this.field('cgroup.events', 'populated') > 0;
  }

  /** Its own limit made the kernel kill, and not a shortage of the whole machine. */
  get hasRunOutOfMemory(): boolean {
    return this.field('memory.events', 'oom') > 0 && this.field('memory.events', 'oom_kill') > 0;
  }

  get cpuMs(): number {
    return this.field('cpu.stat', 'usage_usec') / 1000;
  }

  /** 0 before Linux 5.19. */
  get peakBytes(): number {
    return Number(read(this.path, 'memory.peak'));
  }

  kill(): void {
    write(this.path, 'cgroup.kill', 1);
  }

  remove(): void {
    const entries = unless(['ENOENT'], () => readdirSync(this.path, { withFileTypes: true })) ?? [];
    for (const entry of entries) if (entry.isDirectory()) new Cgroup(`${this.path}/${entry.name}`).remove();
    unless(['ENOENT'], () => rmdirSync(this.path));
  }

  private field(file: string, name: string): number {
    return Number(new RegExp(`^${name} (\\d+)`, 'm').exec(read(this.path, file))?.[1] ?? 0);
  }
}
