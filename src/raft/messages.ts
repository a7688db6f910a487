import { z } from 'zod';
import { countSchema as count, greetingSchema } from '../protocol/fields.js';
import { decodeEntries, encodeEntries, snapshotHeaderSchema, type LogEntry } from '../protocol/log-entry.js';
import { foundingSchema } from './membership.js';

const [term, lsn] = [count, count];
const position = z.object({ lsn, term });

function message<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<{ type: z.ZodLiteral<Type> } & Shape> {
  return z.object({ type: z.literal(type), ...shape });
}

/** A controller sends requests on the connection that it dialled, and answers on the one that a request came by. */
const headerSchema = z.discriminatedUnion('type', [
  // Both ends send it first, and again once they belong to a cluster.
  message('hello', {
    ...greetingSchema.shape,
    incarnation: z.string(),
    address: z.string(),
    /** The name that the sender expects at the other end, if it expects any. */
    to: z.string().nullable(),
    cluster: foundingSchema.nullable(),
    /** Whom the sender would found a cluster with, were its directory empty. */
    cofounders: z.array(z.string()),
    /** The sender's highest known feature level, and its `--max-state`. Release 1.0.0 sends neither. */
    level: count.optional(),
    maxStateBytes: count.optional(),
  }),

  message('voteRequest', {
    term,
    /** A pre-vote changes no term. `invited` follows a `takeOver`, so voters heed it despite a live leader. */
    ballot: z.enum(['preVote', 'vote', 'invited']),
    last: position,
    committedLsn: lsn,
  }),
  message('voteGranted', { term, preVote: z.boolean() }),
  // From a voter that cannot stand, to a candidate whose log is behind its own.
  message('offer', { term, previous: position, last: position }),
  message('notMember', {}),
  message('staleTerm', { term }),

  message('heartbeat', { term, committedLsn: lsn, round: count }),
  message('alive', { term, round: count, wantsSnapshot: z.boolean() }),
  message('piece', { term }),
  message('append', { term, previous: position, committedLsn: lsn, piecesLength: count.optional() }),
  message('appended', { term, lsn }),
  message('mismatch', { term, previousLsn: lsn, hint: position }),
  message('takeOver', { term }),

  message('snapshotBegin', { term, header: snapshotHeaderSchema }),
  message('snapshotChunk', { term }),
  message('snapshotEnd', { term }),
  message('chunkStored', { term }),
  message('snapshotInstalled', { term, lsn }),
  message('snapshotRejected', { term, reason: z.string() }),

  message('digest', { lsn, digest: z.string() }),

  // From wire version 2 on. `askedAt` is on the asker's monotonic clock, and the answer echoes it.
  message('clockAsked', { askedAt: z.number() }),
  message('clockTold', { askedAt: z.number(), ownMs: z.number(), agreedMs: z.number().nullable() }),
]);

type Header = z.infer<typeof headerSchema>;
type WithEntries = 'append' | 'offer';
type WithChunk = 'piece' | 'snapshotChunk';

export type Message =
  | Exclude<Header, { type: WithEntries | WithChunk }>
  | (Extract<Header, { type: WithEntries }> & { readonly entries: readonly LogEntry[] })
  | (Extract<Header, { type: WithChunk }> & { readonly chunk: string });

export type MessageOf<Type extends Message['type']> = Extract<Message, { type: Type }>;
export type Hello = MessageOf<'hello'>;
export type LeaderMessage = MessageOf<
  'heartbeat' | 'piece' | 'append' | 'snapshotBegin' | 'snapshotChunk' | 'snapshotEnd'
>;
export type StandbyMessage = MessageOf<
  'alive' | 'appended' | 'mismatch' | 'chunkStored' | 'snapshotInstalled' | 'snapshotRejected'
>;

/** One line of JSON, then the entries or the chunk just as the disk holds them. */
export function encodeMessage(outgoing: Message): string {
  if ('entries' in outgoing) {
    const { entries, ...header } = outgoing;
    return `${JSON.stringify(header)}\n${encodeEntries(entries)}`;
  }
  if ('chunk' in outgoing) {
    const { chunk, ...header } = outgoing;
    return `${JSON.stringify(header)}\n${chunk}`;
  }
  return `${JSON.stringify(outgoing)}\n`;
}

/** Throws on anything that is not a message. */
export function decodeMessage(text: string): Message {
  const headerEnd = text.indexOf('\n');
  if (headerEnd < 0) throw new Error('it has no header line');
  const parsed = headerSchema.safeParse(JSON.parse(text.slice(0, headerEnd)));
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  const header = parsed.data;
  const body = text.slice(headerEnd + 1);
  switch (header.type) {
    case 'append':
    case 'offer':
      return { ...header, entries: decodeEntries(body, header.previous.lsn + 1) };
    case 'piece':
    case 'snapshotChunk':
      return { ...header, chunk: body };
    default:
      return header;
  }
}
