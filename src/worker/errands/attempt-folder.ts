import { chmodSync, closeSync, mkdirSync, mkdtempSync, openSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { removeRunFile, type AttemptPaths } from '../keeper/paths.js';
import type { Account } from './account.js';

/**
 * The files that only one attempt's account may read: its login and its script. Another account cannot enter the data
 * directory, so its folder is a temporary one that only the worker can change, and the `run` folder links to it.
 */
export class AttemptFolder {
  readonly path: string;
  readonly copyNote: string;

  constructor(
    paths: AttemptPaths,
    private readonly account: Account,
  ) {
    this.copyNote = paths.copyNote;
    removeRunFile(paths.folder);
    if (account.prefix.length === 0) {
      mkdirSync((this.path = paths.folder), 0o700);
      return;
    }
    this.path = mkdtempSync(resolve(tmpdir(), 'xce-job-'));
    symlinkSync(this.path, paths.folder);
    chmodSync(this.path, 0o711);
  }

  /** Returns the file's path. */
  write(name: string, text: string, mode = 0o700): string {
    const path = `${this.path}/${name}`;
    const descriptor = openSync(path, 'wx', mode);
    try {
      writeFileSync(descriptor, text);
      this.account.own(descriptor);
    } finally {
      closeSync(descriptor);
    }
    return path;
  }
}
