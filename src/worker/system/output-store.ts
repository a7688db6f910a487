// The `output` folder. For each attempt it holds a log, or a note of the place that the owner chose for the log.
import { close, mkdirSync, openSync, readdirSync, statSync, unlinkSync, utimesSync } from 'node:fs';
import { basename } from 'node:path';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk } from '../../protocol/output.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { attemptName } from '../core/runner.js';
import { keyOfFile, pathsOf } from '../keeper/paths.js';
import { readPart, unless } from './files.js';

/** Freeing the blocks of a larger file takes long enough to be left to another thread. */
const largeLogBytes = 1024 * 1024;

export class OutputStore {
  private readonly folder: string;
  private readonly retention: LogRetention;

  constructor(
    private readonly dataDir: string,
    bounds: LogBounds,
  ) {
    mkdirSync((this.folder = `${dataDir}/output`), { recursive: true, mode: 0o700 });
    this.retention = new LogRetention(bounds);
  }

  /** Undefined if the attempt has no log here. */
  read(key: AttemptKey, offset: number): OutputChunk | undefined {
    const part = unless(['ENOENT'], () => readPart(pathsOf(this.dataDir, key).log, offset, limits.outputChunkBytes));
    return part && { data: part.bytes.toString('base64'), size: part.size };
  }

  /** Counts an ended attempt's log against the bounds. */
  retire(key: AttemptKey): void {
    const { log, places } = pathsOf(this.dataDir, key);
    for (const file of [log, places.stdout, places.stderr].map((path) => basename(path))) {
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
      const key = keyOfFile(file);
      return stats?.isFile() && key && !onRecord.has(attemptName(key))
        ? { file, bytes: stats.size, at: stats.mtimeMs }
        : [];
    });
    for (const { file, bytes } of ended.sort((a, b) => a.at - b.at)) this.keep(file, bytes);
  }

  private keep(file: string, bytes: number): void {
    for (const excess of this.retention.add(file, bytes)) unless(['ENOENT'], () => remove(`${this.folder}/${excess}`));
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
