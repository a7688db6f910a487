import type { LogEntry, Position } from '../protocol/log-entry.js';
import { piecesOf } from '../protocol/sliced.js';
import type { Log } from './log.js';
import type { MessageOf } from './messages.js';

export const maxBatchBytes = 256 * 1024;
export const maxBytesInFlight = 4 * 1024 * 1024;
const maxBatchesInFlight = 128;

export interface Batch {
  readonly previous: Position;
  readonly entries: readonly LogEntry[];
}

/** What a leader knows of one standby's log, and what it has sent towards it. */
export class Progress {
  /** The standby has said that it holds our log durably up to here. */
  ackedLsn = 0;
  /** The last LSN of each unacknowledged batch. */
  private inFlight: number[] = [];

  /** Everything up to `sentLsn` is on its way or, while probing, guessed to be there. */
  constructor(public sentLsn: number) {}

  acknowledge(lsn: number): void {
    this.ackedLsn = Math.max(this.ackedLsn, lsn);
    this.inFlight = this.inFlight.filter((lastLsn) => lastLsn > lsn);
    this.sentLsn = Math.max(this.sentLsn, lsn);
  }

  /** Resumes sending after `lsn`. If the standby had acknowledged more, it has since lost that to a torn write. */
  rewindTo(lsn: number): void {
    this.sentLsn = lsn;
    this.ackedLsn = Math.min(this.ackedLsn, lsn);
    this.inFlight = [];
  }

  /** The next batch, if there is anything to send and room in the window. */
  takeBatch(log: Log): Batch | undefined {
    const isFull =
      this.inFlight.length >= maxBatchesInFlight ||
      (this.inFlight.length > 0 && log.bytesAfter(this.ackedLsn, this.sentLsn) >= maxBytesInFlight);
    if (isFull || this.sentLsn >= log.lastLsn) return undefined;
    const batch = this.peekBatch(log);
    this.sentLsn += batch.entries.length;
    this.inFlight.push(this.sentLsn);
    return batch;
  }

  peekBatch(log: Log): Batch {
    return { previous: log.positionAt(this.sentLsn), entries: log.batchAfter(this.sentLsn, maxBatchBytes) };
  }
}

type Append = MessageOf<'append'>;

/** Only a batch of one entry can be over `maxBatchBytes`. */
export function inPieces(append: Append): MessageOf<'piece' | 'append'>[] {
  const [entry] = append.entries;
  if (!entry || entry.payload.length <= maxBatchBytes) return [append];
  const chunks = [...piecesOf(entry.payload, maxBatchBytes)];
  const payload = chunks.pop() ?? '';
  const pieces = chunks.map((chunk) => ({ type: 'piece', term: append.term, chunk }) as const);
  const piecesLength = entry.payload.length - payload.length;
  return [...pieces, { ...append, piecesLength, entries: [{ ...entry, payload }] }];
}

/** Undefined if `pieces` are not all that went before the append. */
export function joinPieces(pieces: string, append: Append): Append | undefined {
  const [entry] = append.entries;
  if (pieces.length !== (append.piecesLength ?? 0)) return undefined;
  return entry && pieces !== '' ? { ...append, entries: [{ ...entry, payload: pieces + entry.payload }] } : append;
}
