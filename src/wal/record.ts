import { z } from 'zod';
import { countSchema as count } from '../protocol/fields.js';
import { decodeEntries, encodeEntries, witnessSchema, type LogEntry } from '../protocol/log-entry.js';
import { parseVersioned } from './files.js';

/** All that a log holds besides its entries. Every frame repeats it, so the last sound frame has the last word. */
const metadataSchema = z.object({
  vote: z.object({ term: count, votedFor: z.string().nullable() }),
  watermark: count,
  witness: witnessSchema.nullable(),
  fence: z.string().nullable(),
  /** The file that the log starts from. */
  snapshot: z.object({ lsn: count, file: z.string() }).nullable(),
  /** The oldest segment that is still needed. */
  firstSegment: count,
});

const headerSchema = metadataSchema.extend({
  /** The frame's entries replace all that the log held from this LSN on. So a truncation, too, is only appended. */
  from: z.int().min(1),
  /** In the first frame of a segment. */
  version: count.optional(),
  opens: count.optional(),
  /** In the last frame of a closed segment. */
  successor: count.optional(),
});

export type Metadata = z.infer<typeof metadataSchema>;
export type RecordHeader = z.infer<typeof headerSchema>;

/** The body of one frame of a segment. */
export interface LogRecord {
  readonly header: RecordHeader;
  readonly entries: readonly LogEntry[];
}

export const blankMetadata: Metadata = {
  vote: { term: 0, votedFor: null },
  watermark: 0,
  witness: null,
  fence: null,
  snapshot: null,
  firstSegment: 1,
};

export function metadataOf({ vote, watermark, witness, fence, snapshot, firstSegment }: Metadata): Metadata {
  return { vote, watermark, witness, fence, snapshot, firstSegment };
}

export function encodeRecord({ header, entries }: LogRecord): string {
  return `${JSON.stringify(header)}\n${encodeEntries(entries)}`;
}

/** The same text, with no payload copied into a longer one. */
export function partsOfRecord({ header, entries }: LogRecord): string[] {
  const lines = entries.flatMap(({ term, kind, payload }) => [`${term} ${kind} `, payload, '\n']);
  return [`${JSON.stringify(header)}\n`, ...lines];
}

export function decodeRecord(file: string, body: string): LogRecord {
  const headerEnd = body.indexOf('\n');
  const header = headerSchema.parse(parseVersioned(file, body.slice(0, headerEnd)));
  return { header, entries: decodeEntries(body.slice(headerEnd + 1), header.from) };
}
