import {
  appendFileSync,
  chmodSync,
  closeSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { removeRunFile, type AttemptPaths } from '../keeper/paths.js';
import type { Account } from './account.js';

/**
 * The files that only one attempt's account may read: its login and its script. Another account cannot enter the data
 * directory, so its folder is a temporary one that only the worker can change, and the `run` folder links to it.
 */
export class AttemptFolder {
  private made: string | undefined;

  constructor(
    readonly paths: AttemptPaths,
    private readonly account: Account,
  ) {}

  /** It is made at the first use, since most jobs need none. */
  get path(): string {
    return (this.made ??= this.make());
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

  writeLogin(text: string): string {
    if (this.account.prefix.length > 0) return this.write('login', text, 0o600);
    appendFileSync(this.paths.login, text, { mode: 0o600 });
    return this.paths.login;
  }

  private make(): string {
    const { folder } = this.paths;
    removeRunFile(folder);
    if (this.account.prefix.length === 0) {
      mkdirSync(folder, 0o700);
      return folder;
    }
    const temporary = mkdtempSync(resolve(tmpdir(), 'xce-job-'));
    symlinkSync(temporary, folder);
    chmodSync(temporary, 0o711);
    return temporary;
  }
}
