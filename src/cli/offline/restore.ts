import { existsSync } from 'node:fs';
import { survey } from '../../actors/consensus/recovery.js';
import { StateLoader } from '../../state/snapshot.js';
import { openSystemDisk } from '../../wal/system-disk.js';
import { checkedName } from '../daemon/names.js';
import { loadBackup } from './backup.js';
import { confirm, withLock, type OfflineFlags } from './procedure.js';
import { fillDirectory } from './rewrite.js';
import { consequencesOf, planSuccessor, reportSuccessor } from './successor.js';

function requireEmpty(path: string): void {
  if (existsSync(path) && survey(openSystemDisk(path), new StateLoader()).kind !== 'empty') {
    throw new Error(`${path} holds a controller's files; restore into an empty directory`);
  }
}

export async function restore(file: string, flags: OfflineFlags & { data: string; id: string }): Promise<void> {
  const name = checkedName(flags.id, '--id');
  requireEmpty(flags.data);
  const history = loadBackup(file);
  const { lastLsn } = history;
  const successor = planSuccessor(history, name);
  // Locking makes the directory, so that waits for the answer.
  await confirm(flags, [
    `This backup holds cluster ${history.membershipAt(lastLsn)?.cluster.id} up to LSN ${lastLsn}.`,
    'Whatever that cluster confirmed later is lost.',
    ...consequencesOf(successor),
  ]);
  await withLock(flags.data, 'xce cluster restore', async (disk) => {
    requireEmpty(disk.path);
    await fillDirectory(disk, successor);
    reportSuccessor(flags, successor, { data: disk.path });
  });
}
