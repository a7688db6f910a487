import type { Disk } from '../../ports/disk.js';
import type { LogEntry } from '../../protocol/log-entry.js';
import { State } from '../../state/state.js';
import { DamagedFile, snapshotsOn } from '../../wal/files.js';
import { fileSource } from '../../wal/frame.js';
import { History } from './history.js';
import { scanLog, type Finding } from './scan.js';

export interface Salvage {
  readonly history: History;
  /** Where the log ended, as far as any sound frame tells. */
  readonly lastSeenLsn: number;
}

/** The snapshot and the entries that surely follow it. Throws `DamagedFile` if the snapshot is lost. */
export function salvage(disk: Disk): Salvage {
  const findings = [...scanLog(disk)];
  const last = findings.findLast((finding) => 'header' in finding);
  const { state, snapshot } = loadSnapshot(disk, last?.header.snapshot?.file, last === undefined);
  const entries = soundEntries(findings, snapshot?.lsn ?? 0);
  // An older term after the snapshot is a branch that the snapshot replaced, in a frame that is lost.
  const follows = (entries[0]?.term ?? 0) >= (snapshot?.term ?? 0);
  return {
    history: new History(state, snapshot, follows ? entries : []),
    lastSeenLsn: last ? last.header.from + last.entries.length - 1 : 0,
  };
}

/** The frames that name the newest snapshot may be among those that are lost. */
function loadSnapshot(disk: Disk, named: string | undefined, isLogLost: boolean): History {
  const present = snapshotsOn(disk).sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  if (named === undefined && !isLogLost) return new History(new State(), null);
  const file = present.find((name) => name === named) ?? present.at(-1);
  if (file === undefined) {
    throw new DamagedFile({ file: named ?? disk.path, offset: 0, reason: 'the snapshot is missing' });
  }
  return History.ofSnapshot(file, fileSource(disk, file));
}

/** Damage ends the log, unless a later frame starts within the snapshot: that one replaces whatever was lost. */
function soundEntries(findings: readonly Finding[], snapshotLsn: number): LogEntry[] {
  const entries: LogEntry[] = [];
  let isBroken = false;
  for (const finding of findings) {
    if ('damage' in finding) {
      isBroken = true;
      continue;
    }
    const kept = Math.max(0, finding.header.from - 1 - snapshotLsn);
    isBroken = kept > 0 && (isBroken || kept > entries.length);
    entries.length = Math.min(entries.length, kept);
    if (!isBroken) for (const entry of finding.entries) if (entry.lsn > snapshotLsn) entries.push(entry);
  }
  return entries;
}
