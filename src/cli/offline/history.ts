import { checkReplay, survey, type FoundLog } from '../../actors/consensus/recovery.js';
import { jobMachine } from '../../actors/controller.js';
import type { Disk } from '../../ports/disk.js';
import { messageOf } from '../../protocol/errors.js';
import type { LogEntry, SnapshotHeader, Witness } from '../../protocol/log-entry.js';
import { decodeMembership, type Membership } from '../../raft/membership.js';
import { applyCommittedEntry } from '../../state/apply.js';
import { StateLoader, StateView } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { Damage } from '../../wal/contract.js';
import type { Source } from '../../wal/frame.js';
import type { Metadata } from '../../wal/record.js';
import { readSnapshot } from '../../wal/snapshot-file.js';

export class UnappliableEntry extends Error {}

/** A snapshot and the entries after it, with a state that is moved along them. */
export class History {
  constructor(
    readonly state: State,
    readonly snapshot: SnapshotHeader | null,
    readonly entries: readonly LogEntry[] = [],
  ) {}

  static ofLog({ state, recovered }: FoundLog<State>): History {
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

export function surveyLog(disk: Disk): FoundLog<State> | { readonly kind: 'corrupt'; readonly damage: Damage } {
  const found = survey(disk, new StateLoader());
  if (found.kind === 'empty') throw new Error(`${disk.path} was never finished, and holds no state`);
  return found;
}

/** From the rows themselves, not from the running digest. */
export function recomputedWitness(state: State): Witness {
  const view = new StateView(state);
  while (view.next() !== undefined);
  return view.recomputed();
}

/** Why a start would call the state DIVERGENT, if it would. Replays `history` no further than a start does. */
export function findDivergence(history: History, metadata: Metadata): string | undefined {
  if (metadata.fence !== null) return metadata.fence;
  const steps = checkReplay(jobMachine, history.state, { snapshot: history.snapshot, metadata }, history.lastLsn);
  try {
    for (;;) {
      const { done, value } = steps.next();
      if (done) return value;
      if (value !== 'pause') history.replayTo(value);
    }
  } catch (error) {
    if (error instanceof UnappliableEntry) return error.message;
    throw error;
  }
}
