import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';

/** For a path that a user controls: a FIFO must not block the worker, nor a terminal become its own. */
export const cautious = constants.O_NONBLOCK | constants.O_NOCTTY;

/** Undefined if `action` fails with one of `codes`. Any other failure says nothing about the file, and is thrown. */
export function unless<T>(codes: readonly string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Unlike `resolve`, it leaves `..` to the kernel, which follows links first. */
export function within(folder: string, path: string): string {
  if (path === '') return folder;
  return path.startsWith('/') ? path : `${folder}/${path}`;
}

/** Some bytes, and the size of the whole that they are from. */
export interface Part {
  readonly bytes: Buffer;
  readonly size: number;
}

/** Up to `maxBytes`, from `offset` within a range of a file. */
export function readRange(
  descriptor: number,
  range: { from: number; to: number },
  offset: number,
  maxBytes: number,
): Part {
  const size = range.to - range.from;
  const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(maxBytes, size - offset)));
  const count = bytes.length && readSync(descriptor, bytes, 0, bytes.length, range.from + offset);
  return { bytes: bytes.subarray(0, count), size };
}

export function readPart(path: string, offset: number, maxBytes: number): Part {
  const descriptor = openSync(path, constants.O_RDONLY | cautious);
  try {
    return readRange(descriptor, { from: 0, to: fstatSync(descriptor).size }, offset, maxBytes);
  } finally {
    closeSync(descriptor);
  }
}
