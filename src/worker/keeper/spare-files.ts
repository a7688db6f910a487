import { mkdirSync, renameSync, rmSync, truncateSync } from 'node:fs';
import { unless } from '../system/files.js';

const maxSpares = 512;

/**
 * Empty files, kept to be used again. On some file systems a new inode costs more than a whole tiny job while many have
 * just been freed, as on ext4 without a journal.
 */
export class SpareFiles {
  private count = 0;

  constructor(private readonly folder: string) {
    rmSync(folder, { recursive: true, force: true });
    // On a full disk there are simply none.
    unless(['ENOSPC', 'EDQUOT'], () => mkdirSync(folder, 0o700));
  }

  /** Puts an empty file at `path`, if there is one to spare. */
  supply(path: string): void {
    if (this.count > 0) unless(['ENOENT'], () => renameSync(`${this.folder}/${--this.count}`, path));
  }

  /** Takes away the file at `path`, if there is one. */
  takeBack(path: string): void {
    const keep = (): number => {
      truncateSync(path);
      renameSync(path, `${this.folder}/${this.count}`);
      return ++this.count;
    };
    if (this.count === maxSpares || !unless(['ENOENT', 'ENOSPC', 'EDQUOT'], keep)) rmSync(path, { force: true });
  }
}
