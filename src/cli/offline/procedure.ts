import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import type { Disk } from '../../ports/disk.js';
import { segmentsOn, snapshotsOn } from '../../wal/files.js';
import { lockDirectory, lockFile } from '../../wal/lock.js';
import { openSystemDisk } from '../../wal/system-disk.js';
import { exitCodes } from '../failure.js';
import { exitWhenOutputFails, note, print, printJson } from '../terminal/output.js';

export interface OfflineFlags {
  readonly json?: boolean;
  readonly yes?: boolean;
}

/** Says what is at stake, even with --yes, and throws unless the operator agrees. */
export async function confirm({ yes }: OfflineFlags, consequences: readonly string[]): Promise<void> {
  consequences.forEach(note);
  if (yes) return;
  note('Type yes to go on:');
  const reader = createInterface({ input: process.stdin });
  const answer = await reader[Symbol.asyncIterator]().next();
  reader.close();
  process.stdin.destroy();
  if (answer.done || answer.value.trim().toLowerCase() !== 'yes') {
    throw new Error('the answer was not yes, so nothing has been changed');
  }
}

export function report({ json }: OfflineFlags, value: unknown, lines: readonly string[]): void {
  if (json) printJson(value);
  else print(lines);
}

type Work = (disk: Disk) => Promise<void> | void;

/** Keeps controllers out while `work` runs. The lock's last holder is put back, so that looking changes no file. */
export async function withLock(path: string, holder: string, work: Work): Promise<void> {
  exitWhenOutputFails(exitCodes.failed);
  const lockPath = join(path, lockFile);
  const lastHolder = existsSync(lockPath) ? readFileSync(lockPath) : '';
  const unlock = lockDirectory(path, holder);
  try {
    await work(openSystemDisk(resolve(path)));
  } finally {
    writeFileSync(lockPath, lastHolder);
    unlock();
  }
}

/** The same, for a directory that must hold a log already. A mistyped path is left as it is. */
export function withLockedLog(path: string, holder: string, work: Work): Promise<void> {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`${path} is not a directory`);
  const disk = openSystemDisk(path);
  if (segmentsOn(disk).length + snapshotsOn(disk).length === 0) throw new Error(`${path} holds no controller's log`);
  return withLock(path, holder, work);
}
