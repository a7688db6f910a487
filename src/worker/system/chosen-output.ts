// Output at a path that the job's owner chose, and where they can put anything at any time.
import { randomUUID } from 'node:crypto';
import { closeSync, constants, fstatSync, mkdirSync, openSync, readlinkSync, statSync, unlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import type { Launch } from '../../protocol/worker-messages.js';
import type { Account } from './account.js';
import { describeErrno, explaining } from './errno.js';
import { cautious, readRange, unless, within, type Part } from './files.js';

const { O_APPEND, O_CREAT, O_RDONLY, O_WRONLY } = constants;

const fileIdentitySchema = z.object({ path: z.string(), inode: z.string(), uid: z.int() });

/** Which file an attempt wrote to, and which bytes of it. `to` is absent until the attempt has ended. */
export const placeSchema = fileIdentitySchema.extend({ owner: z.string(), from: z.int(), to: z.int().optional() });

export type Place = z.infer<typeof placeSchema>;

function expand(pattern: string, { id, taskIndex = 0, attempt, name }: Launch): string {
  const safeName = name.replace(/^\.+$|\//g, (unsafe) => '_'.repeat(unsafe.length));
  const values = { id, task: taskIndex, attempt, name: safeName };
  return pattern.replace(/\{(id|task|attempt|name)\}/g, (_, key: keyof typeof values) => String(values[key]));
}

function describeOpenFile(descriptor: number): z.infer<typeof fileIdentitySchema> & { size: number; isFile: boolean } {
  const stats = fstatSync(descriptor, { bigint: true });
  const path = readlinkSync(`/proc/self/fd/${descriptor}`);
  // What lies under /proc/self is the worker's, though it looks like plain files.
  const isFile = stats.isFile() && !path.startsWith('/proc/');
  return { path, inode: String(stats.ino), uid: Number(stats.uid), size: Number(stats.size), isFile };
}

/** Node's own recursive mkdir never returns where a folder that exists refuses a child with ENOENT, as /proc does. */
function withFolders<T>(path: string, create: () => T): T {
  const created = unless(['ENOENT'], create);
  if (created !== undefined) return created;
  const folder = dirname(path);
  if (folder !== path) withFolders(folder, () => unless(['EEXIST'], () => mkdirSync(folder)) ?? true);
  return create();
}

/** Opens for appending, so that no earlier attempt's output is lost. The caller closes the descriptor. */
export function openChosenOutput(
  launch: Launch,
  pattern: string,
  cwd: string,
  account: Account,
): { descriptor: number; place: Place } {
  const wanted = within(cwd, expand(pattern, launch));
  return explaining(`write output to ${wanted}`, () => {
    const flags = O_WRONLY | O_APPEND | O_CREAT | cautious;
    const descriptor = account.act(() => withFolders(wanted, () => openSync(wanted, flags, 0o666)));
    try {
      const { size, isFile, ...identity } = describeOpenFile(descriptor);
      if (!isFile && identity.path !== '/dev/null') throw new Error(`${describeErrno('EINVAL')}: not a regular file`);
      return { descriptor, place: { ...identity, owner: launch.owner, from: size } };
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
  });
}

/** Throws if the output could not be opened. It leaves no file or folder behind. */
export function checkChosenOutput(launch: Launch, pattern: string, cwd: string, account: Account): void {
  const wanted = within(cwd, expand(pattern, launch));
  const exists = (path: string): boolean => statSync(path, { throwIfNoEntry: false }) !== undefined;
  explaining(`write output to ${wanted}`, () =>
    account.act(() => {
      if (exists(wanted)) return closeSync(openSync(wanted, O_WRONLY | O_APPEND | cautious));
      let folder = dirname(wanted);
      while (!exists(folder)) folder = dirname(folder);
      const trial = `${folder}/.xce-check-${randomUUID()}`;
      closeSync(openSync(trial, 'wx', 0o600));
      unlinkSync(trial);
    }),
  );
}

/** Reads with the account's rights, and only the very file that the attempt wrote. */
export function readChosenOutput(place: Place, account: Account, offset: number, maxBytes: number): Part {
  return explaining(`read ${place.path}`, () => {
    const descriptor = account.act(() => openSync(place.path, O_RDONLY | cautious));
    try {
      const { path, inode, uid, size, isFile } = describeOpenFile(descriptor);
      const isSame = path === place.path && inode === place.inode && uid === place.uid;
      if (!isSame || (!isFile && path !== '/dev/null')) throw new Error('it is no longer the file that the job wrote');
      const to = Math.min(size, place.to ?? size);
      // A job can truncate its own output, as `echo > /dev/stderr` does.
      return readRange(descriptor, { from: place.from <= to ? place.from : 0, to }, offset, maxBytes);
    } finally {
      closeSync(descriptor);
    }
  });
}
