// What a start would make of a directory, found without starting.
import { checkReplay } from '../../actors/lifecycle/replay.js';
import { survey, type FoundLog } from '../../actors/lifecycle/survey.js';
import type { Disk } from '../../ports/disk.js';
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
export function findDivergence(history: History, standing: Standing): string | undefined {
  if (standing.fence !== null) return standing.fence;
  const steps = checkReplay(history.state, { snapshot: history.snapshot, standing }, history.lastLsn);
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
