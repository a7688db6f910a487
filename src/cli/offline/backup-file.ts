import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { describeDivergence } from '../../actors/digest-audit.js';
import { witnessOf } from '../../state/digest.js';
import { DamagedFile } from '../../wal/files.js';
import { History } from './history.js';

/** Throws unless the file is whole, and its rows add up to its witness. */
export function loadBackup(path: string): History {
  const descriptor = openSync(path, 'r');
  function read(position: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(descriptor, bytes, 0, length, position));
  }
  try {
    const history = History.ofSnapshot(path, { size: fstatSync(descriptor).size, read });
    const divergence = history.snapshot && describeDivergence(witnessOf(history.state), history.snapshot.witness);
    if (divergence) throw new Error(`${path} is not a sound backup: ${divergence}`);
    return history;
  } catch (error) {
    if (error instanceof DamagedFile) throw new Error(`not a sound backup: ${error.message}`, { cause: error });
    throw error;
  } finally {
    closeSync(descriptor);
  }
}
