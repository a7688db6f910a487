import { z } from 'zod';
import type { Disk, Done } from '../ports/disk.js';
import type { Identity } from './contract.js';
import {
  changeNames,
  DamagedFile,
  damageUnlessExcused,
  formatVersion,
  inOrder,
  parseVersioned,
  segmentName,
  segmentsOn,
  snapshotsOn,
  writeTail,
  type Step,
} from './files.js';
import { encodeFrame } from './frame.js';
import { blankMetadata, encodeRecord, type LogRecord } from './record.js';

export const identityFile = 'identity.json';
/** While it exists, the directory is being made, and nothing in it has been promised to anyone. */
const draftIdentityFile = 'identity.draft';
const probeFile = 'probe';
const probeBytes = 1024 * 1024;
const bystanders = /^(lock|secret|probe|lost\+found|aside-.*|\..*)$/;

const identitySchema = z.object({ name: z.string(), incarnation: z.string() });

export function logFilesOn(disk: Disk): string[] {
  return [...segmentsOn(disk).map(segmentName), ...snapshotsOn(disk)];
}

/** Undefined for a directory that holds no log yet. */
export function readIdentity(disk: Disk): Identity | undefined {
  const names = disk.list();
  const place = { file: identityFile, offset: 0 };
  if (!names.includes(identityFile)) {
    if (names.includes(draftIdentityFile)) return undefined;
    if (logFilesOn(disk).length > 0) throw new DamagedFile({ ...place, reason: 'the identity is missing' });
    const stranger = names.find((name) => !bystanders.test(name));
    if (stranger === undefined) return undefined;
    throw new Error(`${disk.path} holds ${stranger}, which is not a controller's; give --data an empty directory`);
  }
  try {
    return identitySchema.parse(
      parseVersioned(identityFile, disk.read(identityFile, 0, disk.size(identityFile)).toString()),
    );
  } catch (error) {
    throw damageUnlessExcused(error, { ...place, reason: 'the identity cannot be read' });
  }
}

export function encodeIdentity(identity: Identity): Buffer {
  return Buffer.from(`${JSON.stringify({ version: formatVersion, ...identity })}\n`);
}

/** From here until `createDirectory` is through, the directory counts as empty whatever is in it. */
export function draftDirectory(disk: Disk, identity: Identity): Step[] {
  return [writeTail(disk, draftIdentityFile, 0, encodeIdentity(identity)), changeNames(disk)];
}

/** The identity appears last, so one without a log means that the log has been lost. */
export function createDirectory(disk: Disk, identity: Identity, done: Done, first?: LogRecord): void {
  const { header, entries } = first ?? { header: { ...blankMetadata, from: 1 }, entries: [] };
  const opening = encodeRecord({ header: { ...header, version: formatVersion, opens: header.firstSegment }, entries });
  inOrder(
    [
      ...draftDirectory(disk, identity),
      writeTail(disk, segmentName(header.firstSegment), 0, encodeFrame(opening, 0).bytes),
      changeNames(disk),
      changeNames(disk, () => disk.rename(draftIdentityFile, identityFile)),
    ],
    done,
  );
}

/** Empties the directory into `folder`. The identity goes first, so what a crash leaves cannot pass for a log. */
export function setAside(disk: Disk, folder: string, done: Done): void {
  const move = (names: string[]): void => names.forEach((name) => disk.rename(name, `${folder}/${name}`));
  inOrder(
    [
      changeNames(disk, () => move(disk.list().filter((name) => name === identityFile))),
      changeNames(disk, () => move(logFilesOn(disk))),
    ],
    done,
  );
}

/** Whether the disk takes a write again, tried on a file that does not matter. */
export function probeDisk(disk: Disk, done: Done): void {
  inOrder([writeTail(disk, probeFile, 0, Buffer.alloc(probeBytes))], (error) =>
    inOrder([changeNames(disk, () => disk.remove(probeFile))], (lateError) => done(error ?? lateError)),
  );
}
