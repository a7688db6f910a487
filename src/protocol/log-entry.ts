import { z } from 'zod';
import { countSchema } from './fields.js';

export interface Position {
  readonly lsn: number;
  readonly term: number;
}

/** Only `data` means anything to the tables; the other kinds are Raft's own. */
export type EntryKind = 'data' | 'noop' | 'membership';

export interface LogEntry extends Position {
  readonly kind: EntryKind;
  /** JSON text, encoded once by the leader and never again. It holds no line break. */
  readonly payload: string;
}

/** What a node's live state was at one applied LSN. Replay must arrive at the same. */
export const witnessSchema = z.object({
  lsn: countSchema,
  counts: z.record(z.string(), countSchema),
  /** `VERSION:HASH`. Digests of different versions say nothing about each other. */
  digest: z.string(),
});

export const snapshotHeaderSchema = z.object({
  lsn: countSchema,
  term: countSchema,
  /** The payload of the newest membership entry at or before `lsn`. */
  membership: z.string(),
  witness: witnessSchema,
});

export type Witness = z.infer<typeof witnessSchema>;
export type SnapshotHeader = z.infer<typeof snapshotHeaderSchema>;

const linePrefix = /^(\d{1,15}) (data|noop|membership) /;

/** Consecutive entries as they go to disk and to peers: `TERM KIND PAYLOAD`, one a line. */
export function encodeEntries(entries: readonly LogEntry[]): string {
  let text = '';
  for (const { term, kind, payload } of entries) text += `${term} ${kind} ${payload}\n`;
  return text;
}

/** Throws on text that `encodeEntries` cannot have written. */
export function decodeEntries(text: string, firstLsn: number): LogEntry[] {
  const lines = text.split('\n');
  if (lines.pop() !== '') throw new Error('the last entry is cut short');
  return lines.map((line, index) => {
    const lsn = firstLsn + index;
    const prefix = linePrefix.exec(line);
    if (!prefix) throw new Error(`entry ${lsn} does not begin with a term and a kind`);
    return { lsn, term: Number(prefix[1]), kind: prefix[2] as EntryKind, payload: line.slice(prefix[0].length) };
  });
}

export function areComparable(one: string, other: string): boolean {
  return one.split(':')[0] === other.split(':')[0];
}

/** How `actual` departs from `expected`, if it does. Across digest versions only the counts can be compared. */
export function describeDivergence(actual: Witness, expected: Witness): string | undefined {
  const miscounted = Object.keys(expected.counts).find(
    (table) => (actual.counts[table] ?? 0) !== expected.counts[table],
  );
  if (miscounted !== undefined) {
    return `at LSN ${expected.lsn} it has ${actual.counts[miscounted] ?? 0} ${miscounted}, not ${expected.counts[miscounted]}`;
  }
  if (actual.digest !== expected.digest && areComparable(actual.digest, expected.digest)) {
    return `at LSN ${expected.lsn} its digest is ${actual.digest}, not ${expected.digest}`;
  }
  return undefined;
}
