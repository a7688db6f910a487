// A journal is lines of `CRC JSON`: a header, then changes. Every version keeps that framing and the `version` field.
import { crc32 } from 'node:zlib';
import { z } from 'zod';
import { requireKnownFormat } from '../../protocol/version.js';
import { journalEntrySchema, Memory } from '../core/record.js';

const version = 1;
const versionSchema = z.object({ version: z.int() });
const headerSchema = versionSchema.extend({ name: z.string(), incarnation: z.string() });

function checksum(json: string): string {
  return crc32(json).toString(16).padStart(8, '0');
}

export function encodeLine(value: object): string {
  const json = JSON.stringify(value);
  return `${checksum(json)} ${json}\n`;
}

function decodeLine(line: string): unknown {
  const json = line.slice(9);
  if (!line.startsWith(`${checksum(json)} `)) return undefined;
  try {
    return JSON.parse(json);
  } catch {
    // A checksum can hold by chance, as that of nothing does in `00000000 `.
    return undefined;
  }
}

/** A crash tears only one line, so a whole line followed by more, or preceded by more, has lost its line break. */
function hasLostBreak(line: string): boolean {
  const starts = [...line.matchAll(/[0-9a-f]{8} \{"/g)].map(({ index }) => index);
  if (starts.some((start) => start > 0 && decodeLine(line.slice(start)) !== undefined)) return true;
  const ends = [...line.matchAll(/\}(?=.{2})/gs)].map(({ index }) => index + 1);
  return ends.some((end) => decodeLine(line.slice(0, end)) !== undefined);
}

export function encodeJournal(name: string, memory: Memory): string {
  return [{ version, name, incarnation: memory.incarnation }, ...memory.changes()].map(encodeLine).join('');
}

/** Drops a torn tail. Damage before that could hide an attempt that has run, so it is refused. */
export function decodeJournal(path: string, text: string): { name: string; memory: Memory } {
  const damaged = (line: number): Error =>
    new Error(`${path} is damaged at line ${line}. Move its directory aside to start afresh; its jobs count as lost`);
  // A power cut can leave zeros in place of the last bytes.
  const lines = text.replace(/(?<!\0)\0+$/, '').split('\n');
  const [first, ...rest] = lines.map(decodeLine);

  requireKnownFormat(path, versionSchema.safeParse(first).data?.version, version);
  const header = headerSchema.safeParse(first).data;
  if (!header) throw damaged(1);

  const memory = new Memory(header.incarnation);
  const last = rest.findLastIndex((value, index) => value !== undefined || hasLostBreak(lines[index + 1] ?? ''));
  const whole = rest.slice(0, last + 1);
  for (const [index, value] of whole.entries()) {
    const change = journalEntrySchema.safeParse(value).data;
    if (!change) throw damaged(index + 2);
    memory.apply(change);
  }
  return { name: header.name, memory };
}
