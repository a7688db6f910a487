import type { Disk } from '../../ports/disk.js';
import { messageOf } from '../../protocol/errors.js';
import { NewerFormat } from '../../protocol/version.js';
import type { Damage } from '../../wal/contract.js';
import { segmentName, segmentsOn } from '../../wal/files.js';
import { bodyOf, findFrameAfter, readFrame, sourceOf, type Frame } from '../../wal/frame.js';
import { decodeRecord, type LogRecord } from '../../wal/record.js';

export type Finding = LogRecord | { readonly damage: Damage };

/** Every record that can be read, in order, with the damage between them. Recovery stops at damage; this goes on. */
export function* scanLog(disk: Disk): Generator<Finding> {
  let previous: number | undefined;
  let successor: number | undefined;
  let crc: number | undefined;
  for (const segment of segmentsOn(disk)) {
    if (previous !== undefined && segment !== previous + 1) {
      yield missing(previous + 1);
      crc = undefined;
    }
    previous = segment;
    const file = segmentName(segment);
    const bytes = disk.read(file, 0, disk.size(file));
    for (let offset = 0; offset < bytes.length;) {
      const frame = readFrame(sourceOf(bytes), offset);
      if (typeof frame === 'string') {
        yield { damage: { file, offset, reason: frame } };
        [offset, crc] = [findFrameAfter(bytes, offset) ?? bytes.length, undefined];
        continue;
      }
      if (frame.previousCrc !== (crc ?? frame.previousCrc)) {
        yield { damage: { file, offset, reason: 'a frame does not follow the one before' } };
      }
      const finding = decode(file, offset, frame);
      yield finding;
      successor = 'header' in finding ? finding.header.successor : undefined;
      [offset, crc] = [offset + frame.bytes.length, frame.crc];
    }
  }
  if (successor !== undefined && successor !== previous) yield missing(successor);
}

function missing(segment: number): Finding {
  return { damage: { file: segmentName(segment), offset: 0, reason: 'a segment is missing' } };
}

function decode(file: string, offset: number, frame: Frame): Finding {
  try {
    return decodeRecord(file, bodyOf(frame));
  } catch (error) {
    if (error instanceof NewerFormat) throw error;
    return { damage: { file, offset, reason: messageOf(error) } };
  }
}
