import { crc32 } from 'node:zlib';
import type { Clock } from '../ports/clock.js';
import type { Disk } from '../ports/disk.js';
import { piecesOf, type Sliced } from '../protocol/sliced.js';

/** Its first byte never occurs in UTF-8, so no body, whatever users put in it, can pass for a frame. */
const magic = Buffer.from([0xff, 0x78, 0x63, 0x65]);
const at = { length: 4, previousCrc: 8, bodyCrc: 12, crc: 16, body: 20 } as const;
const pieceCharacters = 256 * 1024;
const maxSliceMs = 4;
/** A longer body is worth `encodeLargeFrame`. */
export const largeFrameCharacters = 2 * 1024 * 1024;

export interface Frame {
  readonly bytes: Buffer;
  /** Of the header, which holds that of the body. */
  readonly crc: number;
  readonly previousCrc: number;
}

/** A file, or bytes standing in for one. */
export interface Source {
  readonly size: number;
  read(position: number, length: number): Buffer;
}

export function sourceOf(bytes: Buffer): Source {
  return { size: bytes.length, read: (position, length) => bytes.subarray(position, position + length) };
}

export function fileSource(disk: Disk, file: string): Source {
  return { size: disk.size(file), read: (position, length) => disk.read(file, position, length) };
}

export function encodeFrame(body: string, previousCrc: number): Frame {
  const bytes = Buffer.allocUnsafe(at.body + Buffer.byteLength(body));
  bytes.write(body, at.body);
  return withHeader(bytes, crc32(bytes.subarray(at.body)), previousCrc);
}

/** The same frame over several turns, for a body of many megabytes that is given in parts. */
export function encodeLargeFrame(
  parts: readonly string[],
  previousCrc: number,
  clock: Clock,
  done: (frame: Frame) => void,
): void {
  const encoding = encodeInSlices(parts, previousCrc);
  clock.defer(function proceed() {
    const deadline = clock.monotonic() + maxSliceMs;
    let step = encoding.next();
    while (!step.done && clock.monotonic() < deadline) step = encoding.next();
    if (step.done) done(step.value);
    else clock.defer(proceed);
  });
}

function* encodeInSlices(parts: readonly string[], previousCrc: number): Sliced<Frame> {
  const pieces = parts.flatMap((part) => [...piecesOf(part, pieceCharacters)]);
  let size = at.body;
  for (const piece of pieces) {
    size += Buffer.byteLength(piece);
    yield;
  }
  const bytes = Buffer.allocUnsafe(size);
  let [offset, bodyCrc]: [number, number] = [at.body, 0];
  for (const piece of pieces) {
    const end = offset + bytes.write(piece, offset);
    [offset, bodyCrc] = [end, crc32(bytes.subarray(offset, end), bodyCrc)];
    yield;
  }
  return withHeader(bytes, bodyCrc, previousCrc);
}

function withHeader(bytes: Buffer, bodyCrc: number, previousCrc: number): Frame {
  magic.copy(bytes);
  bytes.writeUInt32LE(bytes.length - at.body, at.length);
  bytes.writeUInt32LE(previousCrc, at.previousCrc);
  bytes.writeUInt32LE(bodyCrc, at.bodyCrc);
  const crc = crc32(bytes.subarray(0, at.crc));
  bytes.writeUInt32LE(crc, at.crc);
  return { bytes, crc, previousCrc };
}

/** The frame at `offset`, or why there is none. A length is believed only once its own checksum holds. */
export function readFrame(source: Source, offset: number): Frame | string {
  const header = source.read(offset, at.body);
  if (header.length < at.body) return 'a frame header is cut short';
  const crc = header.readUInt32LE(at.crc);
  if (!magic.equals(header.subarray(0, at.length)) || crc !== crc32(header.subarray(0, at.crc))) {
    return 'a frame header is damaged';
  }
  const size = at.body + header.readUInt32LE(at.length);
  if (offset + size > source.size) return 'a frame is cut short';
  const bytes = source.read(offset, size);
  if (crc32(bytes.subarray(at.body)) !== header.readUInt32LE(at.bodyCrc)) return 'a frame fails its checksum';
  return { bytes, crc, previousCrc: header.readUInt32LE(at.previousCrc) };
}

export function bodyOf(frame: Frame): string {
  return frame.bytes.toString('utf8', at.body);
}

/** The offset of the first sound frame that begins after `offset`. */
export function findFrameAfter(bytes: Buffer, offset: number): number | undefined {
  for (let found = bytes.indexOf(magic, offset + 1); found >= 0; found = bytes.indexOf(magic, found + 1)) {
    if (typeof readFrame(sourceOf(bytes), found) !== 'string') return found;
  }
  return undefined;
}
