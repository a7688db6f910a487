import { closeSync, constants, ftruncateSync, mkdirSync, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from 'fs-native-extensions';

export const lockFile = 'lock';

/**
 * Makes the data directory if it is missing, and takes a kernel lock on it, which no crash can leave behind.
 * `holder` says who we are, to whoever is refused. Returns how to let go.
 */
export function lockDirectory(path: string, holder: string): () => void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const descriptor = openSync(join(path, lockFile), constants.O_RDWR | constants.O_CREAT, 0o600);
  if (!tryLock(descriptor)) {
    const owner = readFileSync(descriptor, 'utf8').trim() || 'another process';
    closeSync(descriptor);
    throw new Error(`${holder} cannot use ${path}: it is in use by ${owner}. Stop that, or choose another --data`);
  }
  ftruncateSync(descriptor);
  writeSync(descriptor, `${holder} (pid ${process.pid})\n`, 0);
  return () => closeSync(descriptor);
}
