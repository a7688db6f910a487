// Nothing overtakes a message on its way. So a large entry travels in pieces, each of which shows, as a heartbeat
// would, that the leader lives.
import { piecesOf } from '../protocol/sliced.js';
import type { MessageOf } from './messages.js';
import { maxBatchBytes } from './progress.js';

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
