// Output at a path that the job's owner chose, and where they can put anything at any time.
import { randomUUID } from 'node:crypto';
import {
  closeSync,
  constants,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { describeErrno, explaining } from '../system/errno.js';
import { cautious, readRange, unless, within, type Part } from '../system/files.js';
import { accountOf, type Account } from './account.js';

const { O_APPEND, O_CREAT, O_RDONLY, O_TRUNC, O_WRONLY } = constants;
const maxLinks = 40;

interface FileIdentity {
  readonly path: string;
  readonly inode: string;
  readonly uid: number;
}

/** Which file an attempt wrote to, and which bytes of it. `to` is absent until the attempt has ended. */
export interface Place extends FileIdentity {
  readonly owner: string;
  readonly from: number;
  readonly to?: number;
}

function describeOpenFile(descriptor: number): FileIdentity & { size: number; isFile: boolean } {
  const stats = fstatSync(descriptor, { bigint: true });
  const path = readlinkSync(`/proc/self/fd/${descriptor}`);
  // What lies under /proc/self is the keeper's, though it looks like plain files.
  const isFile = stats.isFile() && !path.startsWith('/proc/');
  return { path, inode: String(stats.ino), uid: Number(stats.uid), size: Number(stats.size), isFile };
}

/** Node's own recursive mkdir never returns where a folder that exists refuses a child with ENOENT, as /proc does. */
function withFolders<T>(path: string, folderMode: number, create: () => T): T {
  const created = unless(['ENOENT'], create);
  if (created !== undefined) return created;
  const folder = dirname(path);
  if (folder !== path)
    withFolders(folder, folderMode, () => unless(['EEXIST'], () => mkdirSync(folder, folderMode)) ?? true);
  return create();
}

/** A path such as `/dev/fd/9`, or a link to one, would open one of the keeper's own files. */
function refuseDescriptors(wanted: string): void {
  for (let [path, links] = [wanted, 0]; links < maxLinks; links++) {
    const target = unless(['EINVAL', 'ENOENT', 'ENOTDIR'], () => readlinkSync(path));
    if (target === undefined) return;
    const folder = realpathSync.native(dirname(path));
    if (folder.startsWith('/proc/')) throw new Error("it names a process's descriptor, and not a file");
    path = within(folder, target);
  }
}

/** Opens for appending, since others may write there too. The caller closes the descriptor. */
export function openChosenOutput(
  wanted: string,
  owner: string,
  umask: number,
  truncates: boolean,
): { descriptor: number; place: Place } {
  return explaining(`write output to ${wanted}`, () => {
    const descriptor = accountOf(owner).act(() => {
      refuseDescriptors(wanted);
      const flags = O_WRONLY | O_APPEND | O_CREAT | (truncates ? O_TRUNC : 0) | cautious;
      const open = (): number => openSync(wanted, flags, 0o666 & ~umask);
      return withFolders(wanted, 0o777 & ~umask, open);
    });
    try {
      const { size, isFile, ...identity } = describeOpenFile(descriptor);
      if (!isFile && identity.path !== '/dev/null') throw new Error(`${describeErrno('EINVAL')}: not a regular file`);
      return { descriptor, place: { ...identity, owner, from: size } };
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
  });
}

/** Throws if the output could not be opened. It leaves no file or folder behind. */
export function checkChosenOutput(wanted: string, account: Account): void {
  const exists = (path: string): boolean => statSync(path, { throwIfNoEntry: false }) !== undefined;
  explaining(`write output to ${wanted}`, () =>
    account.act(() => {
      refuseDescriptors(wanted);
      if (exists(wanted)) return closeSync(openSync(wanted, O_WRONLY | O_APPEND | cautious));
      let folder = dirname(wanted);
      while (!exists(folder)) folder = dirname(folder);
      const trial = `${folder}/.xce-check-${randomUUID()}`;
      closeSync(openSync(trial, 'wx', 0o600));
      unlinkSync(trial);
    }),
  );
}

export function writePlace(notePath: string, place: Place): void {
  writeFileSync(`${notePath}-new`, JSON.stringify(place), { mode: 0o600 });
  renameSync(`${notePath}-new`, notePath);
}

function readPlace(notePath: string): Place {
  return explaining(`read ${notePath}`, () => JSON.parse(readFileSync(notePath, 'utf8')) as Place);
}

/** Marks where an ended attempt's output stops, since the next attempt may append to the same file. */
export function sealPlace(notePath: string): void {
  const place = readPlace(notePath);
  if (place.to !== undefined) return;
  const stats = accountOf(place.owner).act(() => statSync(place.path, { throwIfNoEntry: false }));
  if (stats) writePlace(notePath, { ...place, to: stats.size });
}

/** Reads with the account's rights, and only the very file that the attempt wrote. */
export function readChosenOutput(notePath: string, offset: number, maxBytes: number): Part {
  const place = readPlace(notePath);
  return explaining(`read ${place.path}`, () => {
    const descriptor = accountOf(place.owner).act(() => openSync(place.path, O_RDONLY | cautious));
    try {
      const { path, inode, uid, size, isFile } = describeOpenFile(descriptor);
      const isSame = path === place.path && inode === place.inode && uid === place.uid;
      if (!isSame || (!isFile && path !== '/dev/null')) throw new Error('it is no longer the file that the job wrote');
      const to = Math.min(size, place.to ?? size);
      // Its owner can truncate it.
      return readRange(descriptor, { from: place.from <= to ? place.from : 0, to }, offset, maxBytes);
    } finally {
      closeSync(descriptor);
    }
  });
}
