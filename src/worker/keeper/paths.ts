// Where the worker and its keeper keep things in the data directory.
import { lstatSync, readlinkSync, rmSync, unlinkSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import type { OutputStream } from '../../protocol/output.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { attemptName } from '../core/runner.js';

export interface AttemptPaths {
  readonly status: string;
  /** For a job under the worker's account. Any other has it in `folder`. */
  readonly login: string;
  readonly folder: string;
  /** Says where its script has been copied to, outside the data directory. */
  readonly copyNote: string;
  /** Only release 1.0.0 makes this. */
  readonly script: string;
  readonly log: string;
  /** Says which file of the owner's choice a stream goes to. */
  readonly places: Readonly<Record<OutputStream, string>>;
}

export function pathsOf(dataDir: string, key: AttemptKey): AttemptPaths {
  const [run, output] = [`${dataDir}/run/${attemptName(key)}`, `${dataDir}/output/${attemptName(key)}`];
  return {
    status: `${run}.status`,
    login: `${run}.login`,
    folder: `${run}.files`,
    copyNote: `${run}.copy`,
    script: `${run}.script`,
    log: `${output}.log`,
    places: { stdout: `${output}.place`, stderr: `${output}.error-place` },
  };
}

/** Where an attempt's launch has written its login. */
export function findLogin({ folder, login }: AttemptPaths): string {
  return lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink() ? `${readlinkSync(folder)}/login` : login;
}

/** The attempt that a file in `run` or `output` belongs to. */
export function keyOfFile(file: string): AttemptKey | undefined {
  const [, id, attempt] = /^([\d_]+)\.(\d+)\.[a-z-]+$/.exec(file) ?? [];
  return id === undefined ? undefined : { id, attempt: Number(attempt) };
}

/** A socket's path can hold only about 100 bytes, so it goes through a descriptor of the data directory. */
export function socketPath(directory: number): string {
  return `/proc/self/fd/${directory}/keeper.socket`;
}

/** Removes an entry of the `run` folder, with the temporary folder that it links to or into, if any. */
export function removeRunFile(path: string): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  if (stats.isDirectory()) return rmSync(path, { recursive: true });
  const target = stats.isSymbolicLink() ? readlinkSync(path) : '';
  const temporary = [target, dirname(target)].find((folder) => /^xce-(job|script)-/.test(basename(folder)));
  // After a reboot, anyone may have made a folder of that name.
  const isOurs = temporary && lstatSync(temporary, { throwIfNoEntry: false })?.uid === process.geteuid?.();
  if (isOurs) rmSync(temporary, { recursive: true });
  unlinkSync(path);
}
