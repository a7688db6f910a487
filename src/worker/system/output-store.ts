// The `output` folder. For each attempt it holds a log, or a note of the place that the owner chose for the log.
import {
  close,
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { parse } from 'node:path';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk } from '../../protocol/output.js';
import type { AttemptKey, Launch } from '../../protocol/worker-messages.js';
import { attemptName } from '../core/record.js';
import type { Account, Accounts } from './account.js';
import { openChosenOutput, placeSchema, readChosenOutput, type Place } from './chosen-output.js';
import { explaining } from './errno.js';
import { readPart, unless } from './files.js';

/** Freeing the blocks of a larger file takes long enough to be left to another thread. */
const largeLogBytes = 1024 * 1024;

export class OutputStore {
  private readonly retention: LogRetention;

  constructor(
    readonly folder: string,
    private readonly accounts: Accounts,
    bounds: LogBounds,
  ) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.retention = new LogRetention(bounds);
  }

  /** A descriptor that appends, with the account's rights, to the attempt's output. The caller closes it. */
  open(launch: Launch, account: Account, cwd: string): number {
    if (launch.output === undefined) return this.openLog(launch, account);
    const { descriptor, place } = openChosenOutput(launch, launch.output, cwd, account);
    try {
      this.writePlace(launch, place);
      return descriptor;
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
  }

  /** Gives an attempt that could not start an empty log, so that it does not read as pruned. */
  leaveEmpty(key: AttemptKey): void {
    closeSync(openSync(this.path(key, 'log'), 'a', 0o600));
  }

  /** Marks where an ended attempt's output stops, since the next attempt may append to the same file. */
  seal(key: AttemptKey): void {
    const place = this.readPlace(key);
    if (!place || place.to !== undefined) return;
    const stats = this.accounts.of(place.owner).act(() => statSync(place.path, { throwIfNoEntry: false }));
    if (stats) this.writePlace(key, { ...place, to: stats.size });
  }

  read(key: AttemptKey, offset: number): OutputChunk | undefined {
    const place = this.readPlace(key);
    const part = place
      ? readChosenOutput(place, this.accounts.of(place.owner), offset, limits.outputChunkBytes)
      : unless(['ENOENT'], () => readPart(this.path(key, 'log'), offset, limits.outputChunkBytes));
    return part && { data: part.bytes.toString('base64'), size: part.size };
  }

  /** Counts an ended attempt's log against the bounds. */
  retire(key: AttemptKey): void {
    for (const file of [`${attemptName(key)}.log`, `${attemptName(key)}.place`]) {
      const stats = statSync(`${this.folder}/${file}`, { throwIfNoEntry: false });
      if (!stats) continue;
      // The next start learns from this in which order they ended.
      utimesSync(`${this.folder}/${file}`, stats.atime, new Date());
      this.keep(file, stats.size);
    }
  }

  /** Does the same for all that earlier workers left, except the logs of attempts that are still on record. */
  retireAllBut(onRecord: ReadonlyMap<string, unknown>): void {
    const ended = readdirSync(this.folder).flatMap((file) => {
      const stats = statSync(`${this.folder}/${file}`, { throwIfNoEntry: false });
      const isOurs = stats?.isFile() && /^[\d_]+\.\d+\.(log|place|new)$/.test(file);
      return stats && isOurs && !onRecord.has(parse(file).name) ? { file, bytes: stats.size, at: stats.mtimeMs } : [];
    });
    for (const { file, bytes } of ended.sort((a, b) => a.at - b.at)) this.keep(file, bytes);
  }

  private keep(file: string, bytes: number): void {
    for (const excess of this.retention.add(file, bytes)) unless(['ENOENT'], () => remove(`${this.folder}/${excess}`));
  }

  private openLog(key: AttemptKey, account: Account): number {
    const created = openSync(this.path(key, 'log'), 'ax', 0o600);
    if (account === this.accounts.worker) return created;
    try {
      account.own(created);
      // The account cannot enter the data directory, so it reaches its file through the descriptor.
      return account.act(() => openSync(`/proc/self/fd/${created}`, 'a'));
    } finally {
      closeSync(created);
    }
  }

  private readPlace(key: AttemptKey): Place | undefined {
    const path = this.path(key, 'place');
    if (!statSync(path, { throwIfNoEntry: false })) return undefined;
    return explaining(`read ${path}`, () => placeSchema.parse(JSON.parse(readFileSync(path, 'utf8'))));
  }

  private writePlace(key: AttemptKey, place: Place): void {
    writeFileSync(this.path(key, 'new'), JSON.stringify(place), { mode: 0o600 });
    renameSync(this.path(key, 'new'), this.path(key, 'place'));
  }

  private path(key: AttemptKey, kind: 'log' | 'place' | 'new'): string {
    return `${this.folder}/${attemptName(key)}.${kind}`;
  }
}

function remove(path: string): void {
  // The blocks are freed at the last close.
  const held = statSync(path).size > largeLogBytes ? unless(['EMFILE'], () => openSync(path, 'r')) : undefined;
  try {
    unlinkSync(path);
  } finally {
    if (held !== undefined) close(held, () => undefined);
  }
}

export interface LogBounds {
  readonly bytes: number;
  readonly count: number;
}

/** Decides which logs of ended attempts must go. */
export class LogRetention {
  /** Sizes by file name, oldest first. */
  private readonly kept = new Map<string, number>();
  private keptBytes = 0;

  constructor(private readonly bounds: LogBounds) {}

  /** Takes the newest log, and returns those to remove. One that could never fit goes alone, and spares the rest. */
  add(file: string, bytes: number): string[] {
    this.drop(file);
    if (bytes > this.bounds.bytes) return [file];
    this.kept.set(file, bytes);
    this.keptBytes += bytes;
    const excess: string[] = [];
    while (this.keptBytes > this.bounds.bytes || this.kept.size > this.bounds.count) {
      const [oldest = file] = this.kept.keys();
      this.drop(oldest);
      excess.push(oldest);
    }
    return excess;
  }

  private drop(file: string): void {
    this.keptBytes -= this.kept.get(file) ?? 0;
    this.kept.delete(file);
  }
}
