import type { Clock } from '../ports/clock.js';
import type { Disk, DiskFile, Done } from '../ports/disk.js';
import type { Random } from '../ports/random.js';
import { messageOf } from '../protocol/errors.js';
import { snapshotHeaderSchema, type SnapshotHeader } from '../protocol/log-entry.js';
import type { StoredSnapshot } from './contract.js';
import { damageUnlessExcused, formatVersion, inOrder, parseVersioned, writeAll, type Step } from './files.js';
import { bodyOf, encodeFrame, encodeLargeFrame, largeFrameCharacters, readFrame, type Source } from './frame.js';

/** Syncing on the way keeps the last sync, and the log's own behind it, short. */
const syncEveryBytes = 8 * 1024 * 1024;

/** A snapshot is a chain of frames: its header, its chunks, and an empty one for the end. */
export class SnapshotEncoder {
  private crc = 0;

  begin({ lsn, term, membership, witness }: SnapshotHeader): Buffer {
    return this.chunk(JSON.stringify({ version: formatVersion, lsn, term, membership, witness }));
  }

  chunk(text: string): Buffer {
    const frame = encodeFrame(text, this.crc);
    this.crc = frame.crc;
    return frame.bytes;
  }

  largeChunk(text: string, clock: Clock, done: (bytes: Buffer) => void): void {
    encodeLargeFrame([text], this.crc, clock, ({ bytes, crc }) => {
      this.crc = crc;
      done(bytes);
    });
  }

  end(): Buffer {
    return this.chunk('');
  }
}

/** Throws `DamagedFile` unless the file is whole and `onChunk` takes every chunk. */
export function readSnapshot(file: string, source: Source, onChunk: (chunk: string) => void): SnapshotHeader {
  let header: SnapshotHeader | undefined;
  let offset = 0;
  try {
    for (let crc = 0; ;) {
      const frame = readFrame(source, offset);
      if (typeof frame === 'string') throw new Error(frame);
      if (frame.previousCrc !== crc) throw new Error('a frame is out of place');
      const body = bodyOf(frame);
      if (!header) header = snapshotHeaderSchema.parse(parseVersioned(file, body));
      else if (body === '') return header;
      else onChunk(body);
      crc = frame.crc;
      offset += frame.bytes.length;
    }
  } catch (error) {
    throw damageUnlessExcused(error, { file, offset, reason: messageOf(error) });
  }
}

/** Writes one snapshot under a name of its own. It counts only once the log names it. */
export class SnapshotWriter {
  private readonly disk: Disk;
  private readonly clock: Clock;
  private readonly name: string;
  private readonly file: DiskFile;
  private readonly encoder = new SnapshotEncoder();
  /** Its first is under way. Callers bound it by waiting for `done`. */
  private readonly queue: { readonly steps: Step[]; readonly done: () => void }[] = [];
  private size = 0;
  private syncedSize = 0;
  private isAborted = false;

  constructor(
    { disk, clock, random }: { readonly disk: Disk; readonly clock: Clock; readonly random: Random },
    private readonly header: SnapshotHeader,
    private readonly onFailure: (error: Error) => void,
  ) {
    this.disk = disk;
    this.clock = clock;
    this.name = `snapshot-${header.lsn}-${random.id()}.snap`;
    this.file = disk.open(this.name);
    this.enqueue([(next) => this.append(this.encoder.begin(header), next)], () => {});
  }

  write(chunk: string, done: () => void): void {
    const step: Step = (next) =>
      chunk.length < largeFrameCharacters
        ? this.append(this.encoder.chunk(chunk), next)
        : this.encoder.largeChunk(chunk, this.clock, (bytes) => this.isAborted || this.append(bytes, next));
    this.enqueue([step], done);
  }

  finish(done: (snapshot: StoredSnapshot) => void): void {
    const steps: Step[] = [(next) => this.file.sync(next), (next) => this.disk.syncDirectory(next)];
    this.enqueue([(next) => this.append(this.encoder.end(), next), ...steps], () => {
      this.file.close();
      done({ ...this.header, file: this.name, bytes: this.size });
    });
  }

  /** No callback is called afterwards. */
  abort(): void {
    this.isAborted = true;
    this.file.close();
    this.disk.remove(this.name);
  }

  private append(bytes: Buffer, done: Done): void {
    const position = this.size;
    this.size += bytes.length;
    const isSyncDue = this.size - this.syncedSize >= syncEveryBytes;
    if (isSyncDue) this.syncedSize = this.size;
    writeAll(this.file, bytes, position, (error) =>
      !error && isSyncDue && !this.isAborted ? this.file.sync(done) : done(error),
    );
  }

  private enqueue(steps: Step[], done: () => void): void {
    if (this.queue.push({ steps, done }) === 1) this.runFirst();
  }

  private runFirst(): void {
    const [first] = this.queue;
    if (!first) return;
    inOrder(first.steps, (error) => {
      if (this.isAborted) return;
      if (error) return this.onFailure(error);
      this.queue.shift();
      this.runFirst();
      first.done();
    });
  }
}
