// Where a script job's text is kept while it runs.
import {
  chmodSync,
  closeSync,
  lstatSync,
  mkdtempSync,
  openSync,
  readlinkSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import type { Account } from './account.js';
import { unless } from './files.js';

/**
 * Returns the path to run. Another account cannot enter the data directory, and some interpreters cannot run
 * `/dev/fd/N`, so its script goes in a temporary folder that only the worker can change, and `path` links to it.
 */
export function storeScript(script: string, path: string, owner: Account | undefined): string {
  let target = path;
  if (owner) {
    target = resolve(mkdtempSync(join(tmpdir(), 'xce-script-')), basename(path));
    symlinkSync(target, path);
    chmodSync(dirname(target), 0o711);
  }
  const descriptor = openSync(target, 'wx', 0o700);
  try {
    writeFileSync(descriptor, script);
    owner?.own(descriptor);
  } finally {
    closeSync(descriptor);
  }
  return target;
}

/** Removes a file of the `run` folder, with the script that it links to, if any. */
export function removeRunFile(path: string): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  const target = stats.isSymbolicLink() && readlinkSync(path);
  unlinkSync(path);
  if (!target) return;
  unless(['ENOENT'], () => unlinkSync(target));
  unless(['ENOENT'], () => rmdirSync(dirname(target)));
}
