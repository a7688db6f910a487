// Reading a data directory, and checking that replaying its log gives the same state as before.
import type { Disk } from '../../ports/disk.js';
import { describeDivergence, type SnapshotHeader } from '../../protocol/log-entry.js';
import type { Damage, Identity } from '../../wal/contract.js';
import { readIdentity } from '../../wal/directory.js';
import { DamagedFile } from '../../wal/files.js';
import type { Metadata } from '../../wal/record.js';
import { recoverLog, type RecoveredLog } from '../../wal/recovery.js';
import type { ApplyPump } from './apply-pump.js';
import type { CommitEngine } from './commit-engine.js';
import type { ReplicatedState, StateBuilder, StateMachine } from './contract.js';
import type { Scope } from './scope.js';

export interface FoundLog<State> {
  readonly kind: 'found';
  readonly identity: Identity;
  readonly recovered: RecoveredLog;
  /** As of the snapshot. */
  readonly state: State;
}

export type Survey<State> =
  FoundLog<State> | { readonly kind: 'empty' } | { readonly kind: 'corrupt'; readonly damage: Damage };

/** Reads a data directory without changing it. Throws if it is not for `name` to use. */
export function survey<State>(disk: Disk, builder: StateBuilder<State>, name?: string): Survey<State> {
  try {
    const identity = readIdentity(disk);
    if (!identity) return { kind: 'empty' };
    if (name !== undefined && identity.name !== name) {
      throw new Error(`${disk.path} belongs to the controller ${identity.name}, not to ${name}; check --id and --data`);
    }
    const recovered = recoverLog(disk, (chunk) => builder.add(chunk));
    return { kind: 'found', identity, recovered, state: builder.finish(recovered.snapshot?.lsn ?? 0) };
  } catch (error) {
    if (error instanceof DamagedFile) return { kind: 'corrupt', damage: error.damage };
    throw error;
  }
}

/**
 * Replay pauses at the witness's LSN to compare digests, and ends at the watermark, since later entries may never have
 * committed. Yields each LSN that the caller must apply up to, or 'pause'. Returns the divergence, if there is one.
 */
export function* checkReplay<State extends ReplicatedState>(
  machine: StateMachine<State>,
  state: State,
  { snapshot, metadata }: { snapshot: SnapshotHeader | null; metadata: Metadata },
  lastLsn: number,
): Generator<number | 'pause', string | undefined> {
  const { witness, watermark } = metadata;
  const shortOf = (lsn: number): string => `its log ends at LSN ${lastLsn}, short of ${lsn}`;

  const inSnapshot = snapshot ? describeDivergence(machine.digest(state), snapshot.witness) : undefined;
  if (inSnapshot !== undefined) return inSnapshot;
  if (witness && witness.lsn >= state.appliedLsn) {
    if (witness.lsn > lastLsn) return shortOf(witness.lsn);
    yield witness.lsn;
    const view = machine.snapshot(state);
    while (view.next() !== undefined) yield 'pause';
    const atWitness = describeDivergence(view.recomputed(), witness);
    if (atWitness !== undefined) return atWitness;
  }
  if (watermark > lastLsn) return shortOf(watermark);
  yield watermark;
  return undefined;
}

/** Replays through the ordinary pump. Either calls `verified`, or raises the alarm. */
export function replay(
  scope: Scope,
  commits: CommitEngine,
  pump: ApplyPump,
  recovered: RecoveredLog,
  verified: () => void,
): void {
  const { machine, state } = pump;
  const steps = checkReplay(machine, state, recovered, state.appliedLsn + recovered.entries.length);

  function proceed(): void {
    const { done, value } = steps.next();
    if (done) return value === undefined ? verified() : scope.diverge(value);
    if (value === 'pause') return scope.clock.defer(proceed);
    commits.advanceTo(Math.max(value, state.appliedLsn));
    pump.whenApplied(value, ({ ok }) => ok && scope.clock.defer(proceed));
  }

  proceed();
}
