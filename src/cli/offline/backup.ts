import { randomUUID } from 'node:crypto';
import { renameSync, rmSync, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { XceError, type Client } from '../../client/index.js';
import { describeDivergence } from '../../protocol/log-entry.js';
import { witnessOf } from '../../state/digest.js';
import { DamagedFile } from '../../wal/files.js';
import { fileSource } from '../../wal/frame.js';
import { openSystemDisk, syncPath } from '../../wal/system-disk.js';
import type { CommandContext } from '../context.js';
import { note } from '../terminal/output.js';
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

const maxTries = 5;

async function* pieces(client: Client): AsyncGenerator<Buffer> {
  let piece = await client.call('readBackup', {});
  for (let index = 1; ; index++) {
    yield Buffer.from(piece.data, 'base64');
    if (piece.isLast) return;
    piece = await client.call('readBackup', { handle: piece.handle, index });
  }
}

/** A view lives on one leader, so a failover means starting over. */
async function download(client: Client, path: string): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      return await writeFile(path, pieces(client), { mode: 0o600 });
    } catch (error) {
      if (!(error instanceof XceError && error.code === 'not_found') || tries === maxTries) throw error;
      note('the backup was cut off; starting over');
    }
  }
}

/** An earlier file of that name is replaced only by one that has been verified. */
export async function backUp(context: CommandContext, name: string): Promise<void> {
  const file = resolve(name);
  const folder = dirname(file);
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`${folder} is not a directory`);
  if (statSync(file, { throwIfNoEntry: false })?.isFile() === false) throw new Error(`${file} is not a regular file`);
  const draft = join(folder, `.xce-backup-${randomUUID()}`);
  // On exit, so that Ctrl-C leaves nothing either.
  process.once('exit', () => rmSync(draft, { force: true }));

  await download(context.client, draft);
  syncPath(draft);
  const history = loadBackup(draft);
  renameSync(draft, file);
  syncPath(folder);

  const { lsn, digest } = witnessOf(history.state);
  const [clusterId, jobs, bytes] = [
    history.membershipAt(lsn)?.cluster.id,
    history.state.jobs.size,
    statSync(file).size,
  ];
  context.show({ file, clusterId, lsn, digest, jobs, bytes }, () => [
    `Saved and verified ${file}: cluster ${clusterId} at LSN ${lsn}, jobs ${jobs}, bytes ${bytes}.`,
  ]);
}
