import { closeSync, openSync, readSync } from 'node:fs';
import { messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { UsageError } from '../failure.js';

/** Reads at most one byte past the limit, since the path may name a pipe or a device that never ends. */
function readBounded(path: string): Buffer {
  const buffer = Buffer.allocUnsafe(limits.requestBytes + 1);
  const descriptor = openSync(path, 'r');
  try {
    for (let size = 0; size < buffer.length;) {
      const count = readSync(descriptor, buffer, size, buffer.length - size, null);
      if (count === 0) return buffer.subarray(0, size);
      size += count;
    }
    throw new Error(`it is over the limit of ${limits.requestBytes} bytes`);
  } finally {
    closeSync(descriptor);
  }
}

/** A file's text, less the byte order mark and the carriage returns that an editor may have added. */
export function readTextFile(path: string, what: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readBounded(path)).replaceAll('\r\n', '\n');
  } catch (error) {
    throw new UsageError(`cannot read the ${what} ${path}: ${messageOf(error)}`);
  }
}
