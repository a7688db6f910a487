import { closeSync, existsSync, fdatasync, fdatasyncSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Done } from '../../ports/disk.js';
import { syncPath } from '../../wal/system-disk.js';
import type { DurableRecord, JournalEntry, Memory } from '../core/record.js';
import { encodeJournal, encodeLine } from './journal-format.js';

const rewriteAfterBytes = 1024 * 1024;

/**
 * The worker's record, as an append-only file with one sync in flight at a time. A file whose write or sync has failed
 * is never trusted again: the next sync writes a new one from memory, as it does when the file has grown.
 */
export class Journal implements DurableRecord {
  private descriptor: number;
  private appendedBytes = 0;
  /** The changes of one turn share a write. */
  private unwritten = '';
  private failure: Error | null = null;
  /** At most one for each attempt on record. */
  private waiting: Done[] = [];
  private phase: 'idle' | 'gathering' | 'syncing' = 'idle';

  constructor(
    private readonly path: string,
    private readonly name: string,
    readonly memory: Memory,
  ) {
    // On a full disk, a worker with a record still starts, to follow its jobs and say why it is out.
    this.descriptor = existsSync(path) ? openSync(path, 'r') : this.writeAfresh();
    this.rewrite();
  }

  append(change: JournalEntry): void {
    this.memory.apply(change);
    if (this.failure) return;
    const line = encodeLine(change);
    this.appendedBytes += line.length;
    if (this.unwritten === '') setImmediate(() => this.write());
    this.unwritten += line;
  }

  sync(done: Done): void {
    this.waiting.push(done);
    this.gather();
  }

  syncNow(): void {
    this.write();
    if (!this.failure) this.attempt(() => fdatasyncSync(this.descriptor));
    else if (this.phase !== 'syncing') this.rewrite();
    if (this.failure) throw new Error(`cannot write ${this.path}: ${this.failure.message}`);
  }

  /** Answers every sync that is waiting. */
  async flush(): Promise<void> {
    await new Promise((resolve) => this.sync(resolve));
  }

  async close(): Promise<void> {
    await this.flush();
    this.write();
    closeSync(this.descriptor);
  }

  private write(): void {
    const text = this.unwritten;
    this.unwritten = '';
    if (text !== '' && !this.failure) this.attempt(() => writeFileSync(this.descriptor, text));
  }

  private gather(): void {
    if (this.phase !== 'idle' || this.waiting.length === 0) return;
    this.phase = 'gathering';
    setImmediate(() => this.syncBatch());
  }

  private syncBatch(): void {
    this.write();
    const batch = this.waiting;
    this.waiting = [];
    this.phase = 'syncing';
    const finish = (error: Error | null): void => {
      this.failure ??= error;
      this.phase = 'idle';
      this.gather();
      const outcome = this.failure;
      for (const done of batch) done(outcome);
    };
    if (!this.failure && this.appendedBytes < rewriteAfterBytes) return fdatasync(this.descriptor, finish);
    this.rewrite();
    finish(null);
  }

  private rewrite(): void {
    this.failure = null;
    this.attempt(() => {
      const old = this.descriptor;
      this.descriptor = this.writeAfresh();
      this.appendedBytes = 0;
      closeSync(old);
    });
  }

  private writeAfresh(): number {
    const descriptor = openSync(`${this.path}.new`, 'w', 0o600);
    try {
      writeFileSync(descriptor, encodeJournal(this.name, this.memory));
      fdatasyncSync(descriptor);
      renameSync(`${this.path}.new`, this.path);
      syncPath(dirname(this.path));
      return descriptor;
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
  }

  private attempt(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.failure = error as Error;
    }
  }
}
