// Nothing overtakes a message on its way. So a large entry travels in pieces, each of which shows, as a heartbeat
// would, that the leader lives.
import type { MessageOf } from './messages.js';
import { maxBatchBytes } from './progress.js';

type Append = MessageOf<'append'>;

/** Only a batch of one entry can be over `maxBatchBytes`. */
export function inPieces(append: Append): MessageOf<'piece' | 'append'>[] {
  const [entry] = append.entries;
  if (!entry || entry.payload.length <= maxBatchBytes) return [append];
  const { payload } = entry;
  const pieces: MessageOf<'piece'>[] = [];
  let sent = 0;
  while (payload.length - sent > maxBatchBytes) {
    const end = sent + maxBatchBytes;
    // Half of a surrogate pair would not survive as UTF-8.
    const chunk = payload.slice(sent, (payload.codePointAt(end - 1) ?? 0) > 0xffff ? end - 1 : end);
    pieces.push({ type: 'piece', term: append.term, chunk });
    sent += chunk.length;
  }
  return [...pieces, { ...append, piecesLength: sent, entries: [{ ...entry, payload: payload.slice(sent) }] }];
}

/** Undefined if `pieces` are not all that went before the append. */
export function joinPieces(pieces: string, append: Append): Append | undefined {
  const [entry] = append.entries;
  if (pieces.length !== (append.piecesLength ?? 0)) return undefined;
  return entry && pieces !== '' ? { ...append, entries: [{ ...entry, payload: pieces + entry.payload }] } : append;
}
