import type { Disk } from '../../ports/disk.js';
import { StateLoader } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { Damage, Identity } from '../../wal/contract.js';
import { readIdentity } from '../../wal/directory.js';
import { DamagedFile } from '../../wal/files.js';
import { recoverLog, type RecoveredLog } from '../../wal/recovery.js';

export interface FoundLog {
  readonly kind: 'found';
  readonly identity: Identity;
  readonly recovered: RecoveredLog;
  /** As of the snapshot. */
  readonly state: State;
}

export type Survey = FoundLog | { readonly kind: 'empty' } | { readonly kind: 'corrupt'; readonly damage: Damage };

/** Reads a data directory without changing it. Throws if it is not for `name` to use. */
export function survey(disk: Disk, name?: string): Survey {
  try {
    const identity = readIdentity(disk);
    if (!identity) return { kind: 'empty' };
    if (name !== undefined && identity.name !== name) {
      throw new Error(`${disk.path} belongs to the controller ${identity.name}, not to ${name}; check --id and --data`);
    }
    const loader = new StateLoader();
    const recovered = recoverLog(disk, (chunk) => loader.add(chunk));
    return { kind: 'found', identity, recovered, state: loader.finish(recovered.snapshot?.lsn ?? 0) };
  } catch (error) {
    if (error instanceof DamagedFile) return { kind: 'corrupt', damage: error.damage };
    throw error;
  }
}
