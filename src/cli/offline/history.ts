import type { FoundLog } from '../../actors/lifecycle/survey.js';
import { messageOf } from '../../protocol/errors.js';
import type { LogEntry, SnapshotHeader } from '../../protocol/log-entry.js';
import { decodeMembership, type Membership } from '../../raft/membership.js';
import { applyCommittedEntry } from '../../state/apply.js';
import { StateLoader } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import { readSnapshot } from '../../wal/snapshot-file.js';
import type { Source } from '../../wal/frame.js';

export class UnappliableEntry extends Error {}

/** A snapshot and the entries after it, with a state that is moved along them. */
export class History {
  constructor(
    readonly state: State,
    readonly snapshot: SnapshotHeader | null,
    readonly entries: readonly LogEntry[] = [],
  ) {}

  static ofLog({ state, recovered }: FoundLog): History {
    return new History(state, recovered.snapshot, recovered.entries);
  }

  /** Throws `DamagedFile` unless the snapshot is whole. */
  static ofSnapshot(file: string, source: Source): History {
    const loader = new StateLoader();
    const snapshot = readSnapshot(file, source, (chunk) => loader.add(chunk));
    return new History(loader.finish(snapshot.lsn), snapshot);
  }

  get lastLsn(): number {
    return (this.entries.at(-1) ?? this.snapshot)?.lsn ?? 0;
  }

  termAt(lsn: number): number {
    return (this.entries.find((entry) => entry.lsn === lsn) ?? this.snapshot)?.term ?? 0;
  }

  membershipAt(lsn: number): Membership | undefined {
    const entry = this.entries.findLast((candidate) => candidate.kind === 'membership' && candidate.lsn <= lsn);
    const payload = entry?.payload ?? this.snapshot?.membership;
    return payload === undefined ? undefined : decodeMembership(payload);
  }

  replayTo(lsn: number): void {
    for (const entry of this.entries) {
      if (entry.lsn > lsn) return;
      try {
        applyCommittedEntry(this.state, entry);
      } catch (error) {
        throw new UnappliableEntry(`entry ${entry.lsn} cannot be applied: ${messageOf(error)}`);
      }
    }
  }
}
