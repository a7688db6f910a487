import { copyFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Disk } from '../../ports/disk.js';
import type { LogEntry } from '../../protocol/log-entry.js';
import { encodeMembership, type Membership } from '../../raft/membership.js';
import { StateView } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { Identity, StoredSnapshot, Vote } from '../../wal/contract.js';
import { createDirectory, draftDirectory, encodeIdentity, identityFile, logFilesOn } from '../../wal/directory.js';
import {
  asideFolder,
  changeNames,
  formatVersion,
  inOrder,
  segmentName,
  segmentsOn,
  writeTail,
} from '../../wal/files.js';
import { encodeFrame } from '../../wal/frame.js';
import { encodeRecord, type LogRecord } from '../../wal/record.js';
import { SnapshotWriter } from '../../wal/snapshot-file.js';
import { syncPath } from '../../wal/system-disk.js';
import { systemClock as clock, systemRandom as random } from '../daemon/system-ports.js';
import { recomputedWitness } from './history.js';

/** A start takes no notice of a name with a dot in front. */
const draftFile = '.draft';

/** All that a data directory is to hold. */
export interface Contents {
  readonly identity: Identity;
  readonly vote: Vote;
  readonly state: State;
  /** These two as of the state's LSN. */
  readonly term: number;
  readonly membership: Membership;
  /** Those after it. */
  readonly entries: readonly LogEntry[];
}

export async function fillDirectory(disk: Disk, contents: Contents): Promise<void> {
  await promisify(inOrder)(draftDirectory(disk, contents.identity));
  const first = firstRecord(contents, await writeSnapshot(disk, contents), 1);
  await new Promise<void>((resolve, reject) =>
    createDirectory(disk, contents.identity, (error) => (error ? reject(error) : resolve()), first),
  );
}

/**
 * Replaces the log, and returns the folder that holds the old files. A log is the last unbroken run of segments, so one
 * rename, to a number after a gap, is the switch. Until then the old log stands, and the command can be run again.
 */
export async function replaceDirectory(disk: Disk, contents: Contents): Promise<string> {
  const oldFiles = logFilesOn(disk);
  const folder = copyAside(disk, [...disk.list().filter((name) => name === identityFile), ...oldFiles]);
  const segment = (segmentsOn(disk).at(-1) ?? 0) + 2;
  const first = firstRecord(contents, await writeSnapshot(disk, contents), segment);
  await promisify(inOrder)([
    writeTail(disk, draftFile, 0, encodeIdentity(contents.identity)),
    changeNames(disk, () => disk.rename(draftFile, identityFile)),
    writeTail(disk, draftFile, 0, encodeFrame(encodeRecord(first), 0).bytes),
    changeNames(disk, () => disk.rename(draftFile, segmentName(segment))),
    changeNames(disk, () => oldFiles.forEach((name) => disk.remove(name))),
  ]);
  return folder;
}

function copyAside(disk: Disk, names: readonly string[]): string {
  const folder = join(disk.path, asideFolder(Date.now()));
  mkdirSync(folder, { mode: 0o700 });
  for (const name of names) {
    copyFileSync(join(disk.path, name), join(folder, name));
    syncPath(join(folder, name));
  }
  syncPath(folder);
  return folder;
}

function writeSnapshot(disk: Disk, { state, term, membership }: Contents): Promise<StoredSnapshot> {
  const witness = recomputedWitness(state);
  const header = { lsn: state.appliedLsn, term, membership: encodeMembership(membership), witness };
  const view = new StateView(state);
  return new Promise((resolve, reject) => {
    const writer = new SnapshotWriter({ disk, clock, random }, header, reject);
    function writeNext(): void {
      const chunk = view.next();
      if (chunk === undefined) writer.finish(resolve);
      else writer.write(chunk, writeNext);
    }
    writeNext();
  });
}

function firstRecord({ vote, entries }: Contents, { lsn, file, witness }: StoredSnapshot, segment: number): LogRecord {
  const metadata = { vote, watermark: lsn, witness, fence: null, snapshot: { lsn, file }, firstSegment: segment };
  return { header: { ...metadata, from: lsn + 1, version: formatVersion, opens: segment }, entries };
}
