import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import type { Disk, DiskFile, Done } from '../ports/disk.js';
import { isShortage } from './files.js';

/** Copying this much into the page cache is quicker than waking another thread to do it. A sync always gets one. */
const maxInlineBytes = 64 * 1024;

export function syncPath(path: string): void {
  const descriptor = fs.openSync(path, 'r');
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

function openIfSpare(path: string): number | undefined {
  try {
    return fs.openSync(path, 'r');
  } catch (error) {
    if (isShortage(error)) return undefined;
    throw error;
  }
}

export function openSystemDisk(path: string): Disk {
  return {
    path,
    list: () => fs.readdirSync(path),
    size: (name) => fs.statSync(join(path, name)).size,
    read(name, position, length) {
      const descriptor = fs.openSync(join(path, name), 'r');
      try {
        const bytes = Buffer.allocUnsafe(length);
        return bytes.subarray(0, fs.readSync(descriptor, bytes, 0, length, position));
      } finally {
        fs.closeSync(descriptor);
      }
    },
    open: (name) => new SystemFile(fs.openSync(join(path, name), fs.constants.O_WRONLY | fs.constants.O_CREAT, 0o600)),
    rename(from, to) {
      fs.mkdirSync(dirname(join(path, to)), { recursive: true, mode: 0o700 });
      fs.renameSync(join(path, from), join(path, to));
    },
    remove(name) {
      if (!fs.existsSync(join(path, name))) return;
      // Freeing a large file's blocks is slow, and falls to its last close, which is off the event loop.
      const descriptor = openIfSpare(join(path, name));
      fs.unlinkSync(join(path, name));
      if (descriptor !== undefined) fs.close(descriptor, () => {});
    },
    syncDirectory(done) {
      fs.open(path, 'r', (error, descriptor) => {
        if (error) done(error);
        else fs.fsync(descriptor, (syncError) => fs.close(descriptor, () => done(syncError)));
      });
    },
  };
}

/** Closing waits for the call in flight, which could otherwise land in whatever file next gets the descriptor. */
class SystemFile implements DiskFile {
  private isBusy = false;
  private isClosed = false;

  constructor(private readonly descriptor: number) {}

  write(bytes: Uint8Array, position: number, done: (error: Error | null, written: number) => void): void {
    if (bytes.length > maxInlineBytes || this.isClosed)
      return this.run<number>(done, (finish) => fs.write(this.descriptor, bytes, 0, bytes.length, position, finish));
    try {
      process.nextTick(done, null, fs.writeSync(this.descriptor, bytes, 0, bytes.length, position));
    } catch (error) {
      process.nextTick(done, error, 0);
    }
  }

  truncate(size: number, done: Done): void {
    this.run(done, (finish: Done) => fs.ftruncate(this.descriptor, size, finish));
  }

  sync(done: Done): void {
    this.run(done, (finish: Done) => fs.fdatasync(this.descriptor, finish));
  }

  close(): void {
    if (!this.isClosed && !this.isBusy) fs.close(this.descriptor, () => {});
    this.isClosed = true;
  }

  private run<Value = void>(
    done: (error: Error | null, value: Value) => void,
    call: (finish: typeof done) => void,
  ): void {
    if (this.isClosed) return void setImmediate(done as Done, new Error('the file is closed'));
    this.isBusy = true;
    call((error, value) => {
      this.isBusy = false;
      if (this.isClosed) fs.close(this.descriptor, () => {});
      done(error, value);
    });
  }
}
