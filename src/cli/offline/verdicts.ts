// What a start would make of a directory, found without starting.
import { describeDivergence } from '../../actors/digest-audit.js';
import { survey, type FoundLog } from '../../actors/lifecycle/survey.js';
import type { Disk } from '../../ports/disk.js';
import { witnessOf } from '../../state/digest.js';
import { StateView } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { Witness } from '../../protocol/log-entry.js';
import type { Damage } from '../../wal/contract.js';
import type { Standing } from '../../wal/record.js';
import { UnappliableEntry, type History } from './history.js';

export function surveyLog(disk: Disk): FoundLog | { readonly kind: 'corrupt'; readonly damage: Damage } {
  const found = survey(disk);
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
export function findDivergence(history: History, { fence, witness, watermark }: Standing): string | undefined {
  const { state, snapshot, lastLsn } = history;
  function replayTo(lsn: number): string | undefined {
    if (lsn > lastLsn) return `its log ends at LSN ${lastLsn}, short of ${lsn}`;
    try {
      history.replayTo(lsn);
      return undefined;
    } catch (error) {
      if (error instanceof UnappliableEntry) return error.message;
      throw error;
    }
  }
  const checkSnapshot = (): string | undefined =>
    snapshot ? describeDivergence(witnessOf(state), snapshot.witness) : undefined;
  const checkWitness = (): string | undefined =>
    witness && witness.lsn >= state.appliedLsn
      ? (replayTo(witness.lsn) ?? describeDivergence(recomputedWitness(state), witness))
      : undefined;
  return fence ?? checkSnapshot() ?? checkWitness() ?? replayTo(watermark);
}
