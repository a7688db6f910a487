/** Called once, and never before the call that takes it has returned. */
export type Done = (error: Error | null) => void;

/** A file that is written from start to end, one call at a time. */
export interface DiskFile {
  /** May write only the first `written` bytes. */
  write(bytes: Uint8Array, position: number, done: (error: Error | null, written: number) => void): void;
  truncate(size: number, done: Done): void;
  sync(done: Done): void;
  close(): void;
}

/**
 * One data directory. Reading blocks, since only recovery reads. The names that `open`, `rename` and `remove` change
 * are durable only after `syncDirectory`.
 */
export interface Disk {
  /** For messages. */
  readonly path: string;
  /** The files at the top level. */
  list(): string[];
  size(name: string): number;
  /** Shorter than `length` only at the end of the file. */
  read(name: string, position: number, length: number): Buffer;
  /** Creates the file if it is missing. */
  open(name: string): DiskFile;
  /** `to` may be in a folder, which is made if it is missing. */
  rename(from: string, to: string): void;
  /** Does nothing if the file is missing. */
  remove(name: string): void;
  syncDirectory(done: Done): void;
}
