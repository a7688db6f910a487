// The whole committed log, which no member keeps: segments are hard-linked before compaction deletes them.
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { LogEntry } from '../../src/protocol/log-entry.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { witnessOf } from '../../src/state/digest.js';
import { decodeEntry } from '../../src/state/entries.js';
import { State } from '../../src/state/state.js';
import { unless } from '../../src/worker/system/files.js';
import { decodeRecord } from '../../src/wal/record.js';
import type { History } from './evidence.js';

const frameHeaderBytes = 20;

const archiveOf = (dataDir: string) => `${dataDir}-segments`;
const segmentsIn = (folder: string) => readdirSync(folder).filter((file) => /^log-\d+\.wal$/.test(file));

export function archiveSegments(dataDir: string) {
  mkdirSync(archiveOf(dataDir), { recursive: true });
  for (const file of segmentsIn(dataDir)) {
    const link = join(archiveOf(dataDir), file);
    if (!existsSync(link)) unless(['ENOENT'], () => linkSync(join(dataDir, file), link));
  }
}

function* recordsOf(dataDir: string) {
  for (const file of segmentsIn(archiveOf(dataDir)).sort()) {
    const bytes = readFileSync(join(archiveOf(dataDir), file));
    for (let start = 0; start + frameHeaderBytes <= bytes.length;) {
      const end = start + frameHeaderBytes + bytes.readUInt32LE(start + 4);
      if (end > bytes.length) break;
      yield decodeRecord(file, bytes.toString('utf8', start + frameHeaderBytes, end));
      start = end;
    }
  }
}

/** The entries that any member held when its watermark passed them. Throws if two members differ. */
function committedEntries(dataDirs: string[]) {
  const committed = new Map<number, LogEntry>();
  // A leader's snapshot lifts the watermark over a stale tail, so what passes with a new snapshot only fills gaps.
  const doubtful = new Map<number, LogEntry>();
  for (const dataDir of dataDirs) {
    let tail: LogEntry[] = [];
    let snapshotLsn: number | undefined;
    for (const { header, entries } of recordsOf(dataDir)) {
      tail = [...tail.filter(({ lsn }) => lsn < header.from), ...entries];
      for (const entry of tail.filter(({ lsn }) => lsn <= header.watermark)) {
        const { lsn, term, payload } = entry;
        const known = committed.get(lsn) ?? entry;
        if (header.snapshot?.lsn !== snapshotLsn) {
          if (term > (doubtful.get(lsn)?.term ?? 0)) doubtful.set(lsn, entry);
        } else if (known.term === term && known.payload === payload) committed.set(lsn, entry);
        else throw new Error(`two members committed different entries at LSN ${lsn}`);
      }
      tail = tail.filter(({ lsn }) => lsn > header.watermark);
      snapshotLsn = header.snapshot?.lsn;
    }
  }
  return new Map([...doubtful, ...committed]);
}

/** That this is the history which the members ended with is shown by its digest. */
export function readHistory(dataDirs: string[], lastLsn: number): History {
  dataDirs.forEach(archiveSegments);
  const log = committedEntries(dataDirs);
  const state = new State();
  const history: Omit<History, 'digest'> = { entries: [], events: [] };
  for (let lsn = 1; lsn <= lastLsn; lsn++) {
    const entry = log.get(lsn);
    if (!entry) throw new Error(`no member's log holds LSN ${lsn} as committed`);
    if (entry.kind === 'data') history.entries.push({ ...allAtOnce(decodeEntry(entry.payload)), lsn });
    history.events.push(...applyCommittedEntry(state, entry).events);
  }
  return { ...history, digest: witnessOf(state).digest };
}
