import type { Disk, DiskFile, Done } from '../ports/disk.js';
import { NewerFormat, requireKnownFormat } from '../protocol/version.js';
import type { Damage } from './contract.js';

/** Of the identity, the segments and the snapshots alike. */
export const formatVersion = 1;

/** A file cannot be read back as it was written. The node fences, and may heal. */
export class DamagedFile extends Error {
  constructor(readonly damage: Damage) {
    super(describeDamage(damage));
  }
}

/** The machine has run short of something, which says nothing about the files. */
export function isShortage(error: unknown): boolean {
  return ['ENOSPC', 'EDQUOT', 'EMFILE', 'ENFILE', 'ENOMEM'].includes((error as NodeJS.ErrnoException).code ?? '');
}

/** What to throw when a file could not be read. Only what may be its own fault counts as damage. */
export function damageUnlessExcused(error: unknown, damage: Damage): unknown {
  return error instanceof NewerFormat || isShortage(error) ? error : new DamagedFile(damage);
}

export function describeDamage({ file, offset, reason }: Damage): string {
  return `${reason}, in ${file} at offset ${offset}`;
}

/** The JSON that begins a file. Its version is looked at first, since the rest may differ between versions. */
export function parseVersioned(file: string, json: string, known: number = formatVersion): unknown {
  const fields = JSON.parse(json) as { version?: unknown };
  requireKnownFormat(file, fields.version, known);
  return fields;
}

export function segmentName(segment: number): string {
  return `log-${String(segment).padStart(10, '0')}.wal`;
}

export function segmentsOn(disk: Disk): number[] {
  const numbers = disk.list().flatMap((name) => /^log-(\d{10})\.wal$/.exec(name)?.[1] ?? []);
  return numbers.map(Number).sort((a, b) => a - b);
}

export function snapshotsOn(disk: Disk): string[] {
  return disk.list().filter((name) => /^snapshot-.*\.snap$/.test(name));
}

/** Where files go that an operator may want to look at. */
export function asideFolder(nowMs: number): string {
  return `aside-${new Date(nowMs).toISOString().replaceAll(':', '')}`;
}

export type Step = (done: Done) => void;

/** Runs the steps in turn, and stops at the first that fails or throws. */
export function inOrder([step, ...rest]: readonly Step[], done: Done): void {
  if (!step) return done(null);
  let hasAnswered = false;
  try {
    step((error) => {
      hasAnswered = true;
      if (error) done(error);
      else inOrder(rest, done);
    });
  } catch (error) {
    if (hasAnswered) throw error;
    done(error as Error);
  }
}

export function writeAll(file: DiskFile, bytes: Uint8Array, position: number, done: Done): void {
  file.write(bytes, position, (error, written) => {
    if (error || written === bytes.length) done(error);
    else if (written === 0) done(new Error('the disk accepts no more bytes'));
    else writeAll(file, bytes.subarray(written), position + written, done);
  });
}

/** Durably makes `bytes` the end of a file, from `position` on. */
export function writeTail(disk: Disk, name: string, position: number, bytes: Uint8Array): Step {
  return (done) => {
    const file = disk.open(name);
    const steps: Step[] = [
      (next) => writeAll(file, bytes, position, next),
      (next) => file.truncate(position + bytes.length, next),
      (next) => file.sync(next),
    ];
    inOrder(steps, (error) => {
      file.close();
      done(error);
    });
  };
}

/** Durably makes the changes of names that `change` asks for, and any before them. */
export function changeNames(disk: Disk, change?: () => void): Step {
  return (done) => {
    change?.();
    disk.syncDirectory(done);
  };
}
