import { basename, dirname } from 'node:path';
import { describeDivergence } from '../../actors/digest-audit.js';
import { witnessOf } from '../../state/digest.js';
import { DamagedFile } from '../../wal/files.js';
import { fileSource } from '../../wal/frame.js';
import { openSystemDisk } from '../../wal/system-disk.js';
import { History } from './history.js';

/** Throws unless the file is whole, and its rows add up to its witness. */
export function loadBackup(path: string): History {
  try {
    const history = History.ofSnapshot(path, fileSource(openSystemDisk(dirname(path)), basename(path)));
    const divergence = history.snapshot && describeDivergence(witnessOf(history.state), history.snapshot.witness);
    if (divergence) throw new Error(`${path} is not a sound backup: ${divergence}`);
    return history;
  } catch (error) {
    if (error instanceof DamagedFile) throw new Error(`not a sound backup: ${error.message}`, { cause: error });
    throw error;
  }
}
