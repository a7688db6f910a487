import type { Disk } from '../ports/disk.js';
import { messageOf } from '../protocol/errors.js';
import type { Damage } from './contract.js';
import { DamagedFile, damageUnlessExcused, segmentName, segmentsOn } from './files.js';
import { bodyOf, findFrameAfter, readFrame, sourceOf, type Frame } from './frame.js';
import { decodeRecord, type LogRecord } from './record.js';

export interface PlacedRecord extends LogRecord {
  readonly segment: number;
  readonly offset: number;
  readonly frame: Frame;
}

/**
 * Every record of the chain in order, then the torn tail if there is one. Only one write is ever in flight, which
 * decides what a bad frame means:
 *
 *   nothing sound after it, and not a segment's first  → torn: it was never acknowledged
 *   anything else                                       → damage: throws `DamagedFile`
 */
export function* readChain(disk: Disk): Generator<PlacedRecord, Damage | null> {
  const present = segmentsOn(disk);
  // Older segments are deleted in no set order, so the chain is the unbroken run at the end.
  let segment = present.findLast((candidate) => !present.includes(candidate - 1)) ?? 1;
  let crc: number | undefined;
  for (; ; segment++) {
    const file = segmentName(segment);
    if (!present.includes(segment)) throw new DamagedFile({ file, offset: 0, reason: 'a segment is missing' });
    const bytes = contentsOf(disk, segment);
    for (let offset = 0, isClosed = false; !isClosed;) {
      const frame = readFrame(sourceOf(bytes), offset);
      if (typeof frame === 'string') {
        const damage = { file, offset, reason: frame };
        const later = present.filter((other) => other > segment);
        const isTail = offset > 0 && findFrameAfter(bytes, offset) === undefined && isUnused(disk, later);
        if (!isTail) throw new DamagedFile(damage);
        return offset === bytes.length ? null : damage;
      }
      const record = decode({ file, offset }, frame, crc, offset === 0 ? segment : undefined);
      yield { ...record, segment, offset, frame };
      crc = frame.crc;
      offset += frame.bytes.length;
      isClosed = record.header.successor !== undefined;
    }
  }
}

function contentsOf(disk: Disk, segment: number): Buffer {
  return disk.read(segmentName(segment), 0, disk.size(segmentName(segment)));
}

/** A segment is opened before the one before it is closed, so a crash can leave one with no more than its opening. */
function isUnused(disk: Disk, [segment, ...others]: readonly number[]): boolean {
  if (segment === undefined) return true;
  const bytes = contentsOf(disk, segment);
  const opening = readFrame(sourceOf(bytes), 0);
  const isBare =
    typeof opening === 'string' ? findFrameAfter(bytes, 0) === undefined : opening.bytes.length === bytes.length;
  return isBare && others.length === 0;
}

function decode(
  place: Omit<Damage, 'reason'>,
  frame: Frame,
  crc: number | undefined,
  opens: number | undefined,
): LogRecord {
  try {
    const record = decodeRecord(place.file, bodyOf(frame));
    const isChained = frame.previousCrc === (crc ?? frame.previousCrc) && record.header.opens === opens;
    if (!isChained) throw new Error('a frame does not follow the one before');
    return record;
  } catch (error) {
    throw damageUnlessExcused(error, { ...place, reason: messageOf(error) });
  }
}
