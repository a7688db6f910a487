import assert from 'node:assert/strict';
import type { Clock } from '../ports/clock.js';
import type { Disk, DiskFile, Done } from '../ports/disk.js';
import {
  changeNames,
  formatVersion,
  inOrder,
  segmentName,
  segmentsOn,
  snapshotsOn,
  writeAll,
  writeTail,
} from './files.js';
import { encodeFrame, encodeLargeFrame } from './frame.js';
import { encodeRecord, metadataOf, partsOfRecord, type LogRecord, type Metadata } from './record.js';
import type { RecoveredLog } from './recovery.js';

/** The end of the chain of segments. One call at a time. */
export class Appender {
  segment: number;
  size: number;
  private readonly closed: Map<number, number>;
  private crc: number;
  private file: DiskFile | undefined;

  constructor(
    private readonly disk: Disk,
    { tail, closed }: RecoveredLog,
  ) {
    const last = tail.at(-1);
    assert(last, 'a log has no record');
    this.segment = last.segment;
    this.size = last.offset + last.frame.bytes.length;
    this.crc = last.frame.crc;
    this.closed = new Map(closed);
  }

  /**
   * Trims a torn tail and clears what a crash left over. The last frames are written again, because after a failed
   * sync the kernel may serve pages that the disk never got.
   */
  open({ tail, metadata }: RecoveredLog, done: Done): void {
    const { disk } = this;
    const isNeeded = (segment: number): boolean => segment >= metadata.firstSegment && segment <= this.segment;
    const sweep = (): void => {
      for (const segment of segmentsOn(disk)) if (!isNeeded(segment)) disk.remove(segmentName(segment));
      for (const name of snapshotsOn(disk)) if (name !== metadata.snapshot?.file) disk.remove(name);
      this.file = disk.open(segmentName(this.segment));
    };
    const rewrites = tail.map(({ segment, offset, frame }) =>
      writeTail(disk, segmentName(segment), offset, frame.bytes),
    );
    inOrder([...rewrites, changeNames(disk, sweep)], done);
  }

  append(record: LogRecord, done: Done): void {
    const { bytes, crc } = encodeFrame(encodeRecord(record), this.crc);
    this.crc = crc;
    this.write(bytes, done);
  }

  /** The same, for a frame that takes several turns to encode. */
  appendLarge(record: LogRecord, clock: Clock, done: Done): void {
    encodeLargeFrame(partsOfRecord(record), this.crc, clock, ({ bytes, crc }) => {
      this.crc = crc;
      this.write(bytes, done);
    });
  }

  /** The successor exists before any segment names it, so one that is named and missing has been lost. */
  roll(current: Metadata, lastLsn: number, done: Done): void {
    const successor = this.segment + 1;
    const header = { ...metadataOf(current), from: lastLsn + 1 };
    const closing = encodeFrame(encodeRecord({ header: { ...header, successor }, entries: [] }), this.crc);
    const opening = encodeFrame(
      encodeRecord({ header: { ...header, version: formatVersion, opens: successor }, entries: [] }),
      closing.crc,
    );
    const moveOn = (next: Done): void => {
      this.close();
      this.closed.set(this.segment, lastLsn);
      this.file = this.disk.open(segmentName(successor));
      [this.segment, this.size, this.crc] = [successor, opening.bytes.length, opening.crc];
      next(null);
    };
    const create = writeTail(this.disk, segmentName(successor), 0, opening.bytes);
    inOrder([create, changeNames(this.disk), (next) => this.write(closing.bytes, next), moveOn], done);
  }

  /** The oldest segment that may hold an entry after `lsn`. */
  firstSegmentAfter(lsn: number): number {
    for (const [segment, lastLsn] of this.closed) if (lastLsn > lsn) return segment;
    return this.segment;
  }

  /** Forgets the segments before `firstSegment`, and returns their names. */
  release(firstSegment: number): string[] {
    const released = [...this.closed.keys()].filter((segment) => segment < firstSegment);
    for (const segment of released) this.closed.delete(segment);
    return released.map(segmentName);
  }

  close(): void {
    this.file?.close();
    this.file = undefined;
  }

  private write(bytes: Buffer, done: Done): void {
    const { file, size } = this;
    if (!file) return done(new Error('the log is closed'));
    this.size += bytes.length;
    writeAll(file, bytes, size, (error) => (error ? done(error) : file.sync(done)));
  }
}
