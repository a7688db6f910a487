import assert from 'node:assert/strict';
import type { Disk } from '../ports/disk.js';
import type { LogEntry } from '../protocol/log-entry.js';
import type { Damage, StoredSnapshot } from './contract.js';
import { DamagedFile, segmentName } from './files.js';
import { fileSource } from './frame.js';
import { metadataOf, type Metadata } from './record.js';
import { readChain, type PlacedRecord } from './segments.js';
import { readSnapshot } from './snapshot-file.js';

export interface RecoveredLog {
  /** With it the verdict is TRUNCATED, and without it CLEAN. */
  readonly torn: Damage | null;
  readonly metadata: Metadata;
  readonly snapshot: StoredSnapshot | null;
  /** Every entry after the snapshot. */
  readonly entries: readonly LogEntry[];
  /** The last LSN of each closed segment, as it was closed. */
  readonly closed: ReadonlyMap<number, number>;
  /** The last record, and the one before it if that closed another segment. */
  readonly tail: readonly PlacedRecord[];
}

/** Reads the log, and gives its snapshot to `onChunk`. Changes nothing; throws `DamagedFile` if it is CORRUPT. */
export function recoverLog(disk: Disk, onChunk: (chunk: string) => void): RecoveredLog {
  const chain = readChain(disk);
  const closed = new Map<number, number>();
  const entries: LogEntry[] = [];
  let firstLsn = Infinity;
  let tail: PlacedRecord[] = [];
  let step = chain.next();
  for (; !step.done; step = chain.next()) {
    const { header, segment, offset } = step.value;
    // A gap is left by a snapshot from the leader, or by segments since deleted; either way a snapshot must cover it.
    if (header.from < firstLsn || header.from > firstLsn + entries.length) firstLsn = header.from;
    entries.length = header.from - firstLsn;
    for (const entry of step.value.entries) entries.push(entry);
    if (header.successor !== undefined) closed.set(segment, header.from - 1);
    tail = offset === 0 ? [...tail.slice(-1), step.value] : [step.value];
  }

  const last = tail.at(-1);
  assert(last, 'a chain has no record');
  const metadata = metadataOf(last.header);
  const snapshot = metadata.snapshot && loadSnapshot(disk, metadata.snapshot, onChunk);
  const coveredLsn = snapshot?.lsn ?? 0;
  const oldestSegment = Math.min(last.segment, ...closed.keys());
  if (oldestSegment > metadata.firstSegment || firstLsn > coveredLsn + 1) {
    throw new DamagedFile({ file: segmentName(oldestSegment - 1), offset: 0, reason: 'a segment is missing' });
  }
  return { torn: step.value, metadata, snapshot, entries: entries.slice(coveredLsn + 1 - firstLsn), closed, tail };
}

function loadSnapshot(
  disk: Disk,
  { file, lsn }: { file: string; lsn: number },
  onChunk: (chunk: string) => void,
): StoredSnapshot {
  if (!disk.list().includes(file)) throw new DamagedFile({ file, offset: 0, reason: 'the snapshot is missing' });
  const source = fileSource(disk, file);
  const header = readSnapshot(file, source, onChunk);
  if (header.lsn !== lsn) throw new DamagedFile({ file, offset: 0, reason: `it is not the snapshot of LSN ${lsn}` });
  return { ...header, file, bytes: source.size };
}
