// Puts Slurm's command names in a folder.
import { chmodSync, lstatSync, mkdirSync, readFileSync, realpathSync, renameSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { note, print, quoted } from '../cli/terminal/output.js';
import { messageOf } from '../protocol/errors.js';

const signature = '# Written by `xce slurm install`.\n';
/** The kernel reads no more of a `#!` line. */
const maxInterpreterLineBytes = 255;

/**
 * No shell stands between, since dash would drop exported functions such as `module` from the job's environment. The
 * paths are absolute, so a job with another PATH can still run the commands.
 */
function commandText(): string {
  const words = [process.execPath, realpathSync(process.argv[1] ?? '')].map(quoted);
  const line = `#!/usr/bin/env -S ${words.join(' ')} slurm`;
  if (Buffer.byteLength(line) > maxInterpreterLineBytes)
    throw new Error(`the paths of Node and xce are too long for a #! line: ${words.join(' and ')}`);
  return `${line}\n${signature}`;
}

function isForeign(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats !== undefined && !(stats.isFile() && readFileSync(path, 'latin1').endsWith(signature));
}

/** Replaces its own earlier files, and never a real Slurm's. Returns the exit code. */
export function install(given: string, names: readonly string[]): number {
  const folder = resolve(given);
  try {
    const text = commandText();
    mkdirSync(folder, { recursive: true });
    const paths = names.map((name) => join(folder, name));
    const foreign = paths.find(isForeign);
    if (foreign) throw new Error(`${foreign} exists and is not xce's; choose another folder`);
    for (const path of paths) {
      // A job may be about to run the old one.
      const draft = `${path}.${process.pid}`;
      writeFileSync(draft, text, { flag: 'wx' });
      chmodSync(draft, 0o755);
      renameSync(draft, path);
    }
  } catch (error) {
    note(`error: ${messageOf(error)}`);
    return 1;
  }
  print([`wrote ${names.join(', ')}. To use them:`, `export PATH=${quoted(folder)}:"$PATH"`]);
  return 0;
}
