import { closeSync, openSync, readSync } from 'node:fs';
import { messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { UsageError } from '../failure.js';

const advice = 'save it as UTF-8';

/** Reads at most one byte past the limit, since the path may name a pipe or a device that never ends. */
function readBounded(path: string, maxBytes: number): Buffer {
  const buffer = Buffer.allocUnsafe(maxBytes + 1);
  const descriptor = path === '-' ? 0 : openSync(path, 'r');
  try {
    for (let size = 0; size < buffer.length;) {
      const count = readSync(descriptor, buffer, size, buffer.length - size, null);
      if (count === 0) return buffer.subarray(0, size);
      size += count;
    }
    throw new Error(`it is over the limit of ${maxBytes} bytes`);
  } finally {
    if (path !== '-') closeSync(descriptor);
  }
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error(`it is not UTF-8 text, and may be UTF-16 or Latin-1; ${advice}`, { cause });
  }
}

/** A file's text, or that of stdin for `-`, less the byte order mark and carriage returns that an editor may add. */
export function readTextFile(path: string, what: string, maxBytes: number = limits.requestBytes): string {
  try {
    const text = decode(readBounded(path, maxBytes));
    if (text.includes('\0')) throw new Error(`it holds NUL characters, as UTF-16 and binary files do; ${advice}`);
    // Among line feeds, a lone carriage return is part of its line.
    return text.replace(text.includes('\n') ? /\r(\n|$)/g : /\r/g, '\n');
  } catch (error) {
    throw new UsageError(`cannot read the ${what} ${path}: ${messageOf(error)}`);
  }
}
