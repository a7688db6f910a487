import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/eventually.js';

export function linesOf(path: string) {
  return existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
}

export function isAlive(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A job that writes down the pid of each run, and exits with `code` when told to. */
export function gatedJob(folder: string, name: string, code = 0) {
  const path = join(folder, name);
  const script = `echo $$ >> "$0.runs"; until [ -e "$0.go" ]; do sleep 0.05; done; exit ${code}`;
  const runs = () => linesOf(`${path}.runs`).map(Number);
  return {
    command: ['sh', '-c', script, path],
    runs,
    started: () => eventually(`${name} to start`, () => runs()[0]),
    finish: () => writeFileSync(`${path}.go`, ''),
  };
}
