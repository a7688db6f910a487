import {
  chmodSync,
  closeSync,
  constants,
  ftruncateSync,
  mkdirSync,
  openSync,
  readFileSync,
  statSync,
  writeSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { syncPath } from './system-disk.js';

export const lockFile = 'lock';
const stickyBit = 0o1000;

/** Loaded here, so that a machine for which it has no build gets one clear line. */
export function loadLocking(holder: string): typeof import('fs-native-extensions') {
  try {
    return createRequire(import.meta.url)('fs-native-extensions') as typeof import('fs-native-extensions');
  } catch (error) {
    throw new Error(`${holder} cannot run here: on Linux it needs glibc, and not musl as in Alpine`, { cause: error });
  }
}

/**
 * Makes the data directory if it is missing, closes it to other accounts, and takes a kernel lock on it, which no crash
 * can leave behind. `holder` says who we are, to whoever is refused. Returns how to let go.
 */
export function lockDirectory(path: string, holder: string): () => void {
  const { tryLock } = loadLocking(holder);
  const firstMade = mkdirSync(resolve(path), { recursive: true, mode: 0o700 });
  // A power cut could otherwise take a new directory's name, and all that was synced inside it.
  for (let made = resolve(path); firstMade !== undefined && made.startsWith(firstMade); made = dirname(made))
    syncPath(dirname(made));
  const { mode } = statSync(path);
  // Closing a directory such as /tmp would break the machine.
  if (mode & stickyBit) throw new Error(`${holder} cannot use ${path}: it is shared. Choose a --data of its own`);
  if (mode & 0o077) chmodSync(path, 0o700);
  const descriptor = openSync(join(path, lockFile), constants.O_RDWR | constants.O_CREAT, 0o600);
  if (!tryLock(descriptor)) {
    const owner = readFileSync(descriptor, 'utf8').trim() || 'another process';
    closeSync(descriptor);
    throw new Error(`${holder} cannot use ${path}: it is in use by ${owner}. Stop that first, or check the path`);
  }
  ftruncateSync(descriptor);
  writeSync(descriptor, `${holder} (pid ${process.pid})\n`, 0);
  return () => closeSync(descriptor);
}
