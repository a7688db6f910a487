import type { Disk, DiskFile, Done } from '../../src/ports/disk.js';
import type { SimRandom } from './random.js';
import type { SimProcess, SimTime } from './time.js';

type Edit = { position: number; bytes: Uint8Array } | { size: number };
type Naming = { file: File; from?: string; to?: string };

class Bytes {
  private buffer = Buffer.alloc(0);
  size = 0;

  get view() {
    return this.buffer.subarray(0, this.size);
  }

  edit(edit: Edit) {
    const size = 'size' in edit ? edit.size : Math.max(this.size, edit.position + edit.bytes.length);
    if (size > this.buffer.length) this.buffer = Buffer.concat([this.view], 2 * size);
    if (size > this.size) this.buffer.fill(0, this.size, size);
    if ('bytes' in edit) this.buffer.set(edit.bytes, edit.position);
    this.size = size;
  }
}

class File {
  cached = new Bytes();
  readonly durable = new Bytes();
  unsynced: Edit[] = [];
}

function diskError(code: string, syscall: string) {
  return Object.assign(new Error(`${code}: simulated, ${syscall}`), { code, syscall });
}

/** A directory with a page cache: only what has been synced is sure to outlast a power cut. */
export class SimDisk {
  latencyMs = { low: 0.2, high: 1 };
  isFull = false;
  writesShort = false;
  /** As Linux does, the failed sync drops its pages, and goes on showing them. */
  failsNextSync = false;
  syncs = 0;
  onSync: (() => void) | undefined;
  private names = new Map<string, File>();
  private readonly durableNames = new Map<string, File>();
  private unsyncedNamings: Naming[] = [];
  private stalled: (() => void)[] | undefined;

  constructor(
    private readonly time: SimTime,
    private readonly random: SimRandom,
  ) {}

  portFor(process: SimProcess): Disk {
    const later = <Args extends unknown[]>(done: (...args: Args) => void, act: () => Args) =>
      this.schedule(() => {
        if (!process.isAlive) return;
        const result = act();
        process.run(() => done(...result));
      });
    const open = (file: File): DiskFile => ({
      write: (bytes, position, done) =>
        later<[Error | null, number]>(done, () => {
          if (this.isFull) return [diskError('ENOSPC', 'write'), 0];
          const written = this.writesShort ? Math.ceil(bytes.length * this.random.between(0.2, 1)) : bytes.length;
          this.edit(file, { position, bytes: bytes.subarray(0, written) });
          return [null, written];
        }),
      truncate: (size, done) => later<Parameters<Done>>(done, () => (this.edit(file, { size }), [null])),
      sync: (done) => later<Parameters<Done>>(done, () => [this.sync(file)]),
      close: () => {},
    });
    return {
      path: `/data/${process.host}`,
      list: () => this.list().filter((name) => !name.includes('/')),
      size: (name) => this.contents(name).length,
      read: (name, position, length) => Buffer.from(this.contents(name).subarray(position, position + length)),
      open: (name) => open(this.names.get(name) ?? this.rename({ file: new File(), to: name })),
      rename: (from, to) => void this.rename({ file: this.fileNamed(from), from, to }),
      remove: (from) => void (this.names.has(from) && this.rename({ file: this.fileNamed(from), from })),
      syncDirectory: (done) => later<Parameters<Done>>(done, () => (this.syncNames(), [null])),
    };
  }

  list() {
    return [...this.names.keys()].sort();
  }

  contents(name: string) {
    return this.fileNamed(name).cached.view;
  }

  /** What a power cut is sure to leave. */
  durableFiles() {
    return new Map([...this.durableNames].map(([name, file]) => [name, file.durable.view]));
  }

  /** Changes a file behind the program's back, or with no `bytes` deletes it. */
  overwrite(name: string, bytes?: Uint8Array) {
    const file = new File();
    for (const copy of [file.cached, file.durable]) copy.edit({ position: 0, bytes: bytes ?? Buffer.alloc(0) });
    for (const names of [this.names, this.durableNames]) {
      if (bytes) names.set(name, file);
      else names.delete(name);
    }
  }

  flipByte(name: string, position: number) {
    const { cached, durable } = this.fileNamed(name);
    for (const { view } of [cached, durable]) if (position < view.length) view[position]! ^= 0x10;
  }

  stall() {
    this.stalled ??= [];
  }

  repair() {
    const stalled = this.stalled ?? [];
    this.stalled = undefined;
    this.isFull = this.failsNextSync = false;
    for (const task of stalled) this.schedule(task);
  }

  /** Each unsynced change is kept, lost or torn, whatever became of the others. */
  losePower() {
    for (const naming of this.unsyncedNamings.splice(0)) if (this.random.chance(0.5)) name(this.durableNames, naming);
    this.names = new Map(this.durableNames);
    for (const file of this.names.values()) {
      for (const edit of file.unsynced.splice(0)) {
        const fate = this.random.pick(['kept', 'lost', 'head', 'tail']);
        const cut = 'bytes' in edit ? this.random.below(edit.bytes.length) : 0;
        if (fate === 'kept') file.durable.edit(edit);
        else if (fate === 'lost' || 'size' in edit) continue;
        else if (fate === 'head') file.durable.edit({ position: edit.position, bytes: edit.bytes.subarray(0, cut) });
        else file.durable.edit({ position: edit.position + cut, bytes: edit.bytes.subarray(cut) });
      }
      file.cached = new Bytes();
      file.cached.edit({ position: 0, bytes: file.durable.view });
    }
  }

  wipe() {
    this.names.clear();
    this.durableNames.clear();
    this.unsyncedNamings = [];
  }

  private schedule(task: () => void) {
    this.time.after(this.random.between(this.latencyMs.low, this.latencyMs.high), () =>
      this.stalled ? this.stalled.push(task) : task(),
    );
  }

  private edit(file: File, edit: Edit) {
    file.cached.edit(edit);
    file.unsynced.push(edit);
  }

  private sync(file: File) {
    const edits = file.unsynced.splice(0);
    if (this.failsNextSync) {
      this.failsNextSync = false;
      return diskError('EIO', 'fdatasync');
    }
    for (const edit of edits) file.durable.edit(edit);
    this.syncs++;
    this.onSync?.();
    return null;
  }

  private rename(naming: Naming) {
    name(this.names, naming);
    this.unsyncedNamings.push(naming);
    return naming.file;
  }

  private syncNames() {
    for (const naming of this.unsyncedNamings.splice(0)) name(this.durableNames, naming);
  }

  private fileNamed(name: string) {
    const file = this.names.get(name);
    if (!file) throw diskError('ENOENT', `open ${name}`);
    return file;
  }
}

function name(names: Map<string, File>, { file, from, to }: Naming) {
  if (from !== undefined) names.delete(from);
  if (to !== undefined) names.set(to, file);
}
