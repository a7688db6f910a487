import { existsSync, readFileSync } from 'node:fs';
import { eventually } from '../support/eventually.js';

/** A zombie does not count: a container's first process may never reap it. */
export function isRunning(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** Waits for a job to write a pid to `path`. */
export function pidIn(path: string) {
  return eventually(`a pid in ${path}`, () => existsSync(path) && Number(readFileSync(path, 'utf8')));
}

export const shell = (text: string) => ['/bin/sh', '-c', text];

/** Shell text that waits for a file, and gives up once the test's folder is gone. */
export const awaitFile = (name: string) => `until [ -e ${name} ] || [ ! -d "$PWD" ]; do sleep 0.05; done`;

export const keeperOf = (dataDir: string) => pidIn(`${dataDir}/keeper.lock`);

/** Shell text after which the shell itself holds that much. */
export const hold = (mebibytes: number) => `held=$(head -c ${mebibytes * 2 ** 20} /dev/zero | tr '\\0' x)`;
