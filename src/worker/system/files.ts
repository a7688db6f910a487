import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';

/** Undefined if `action` fails with one of `codes`. Any other failure says nothing about the file, and is thrown. */
export function unless<T>(codes: readonly string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Up to `maxBytes` from `offset`, and the size of the whole file. */
export function readPart(path: string, offset: number, maxBytes: number): { bytes: Buffer; size: number } {
  // A user can swap their program for a FIFO, which would block the open.
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const { size } = fstatSync(descriptor);
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(maxBytes, size - offset)));
    return { bytes: bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, offset)), size };
  } finally {
    closeSync(descriptor);
  }
}
