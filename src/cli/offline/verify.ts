import { describeDivergence } from '../../actors/digest-audit.js';
import { survey, type FoundLog } from '../../actors/lifecycle/survey.js';
import type { Disk } from '../../ports/disk.js';
import { witnessOf } from '../../state/digest.js';
import { StateView } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { Witness } from '../../protocol/log-entry.js';
import type { Damage } from '../../wal/contract.js';
import { describeDamage } from '../../wal/files.js';
import type { Standing } from '../../wal/record.js';
import { exitCodes } from '../failure.js';
import { fields } from '../terminal/table.js';
import { report, type OfflineFlags } from './dialogue.js';
import { History, UnappliableEntry } from './history.js';
import { withLockedLog } from './locked.js';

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

export function verify(path: string, flags: OfflineFlags): Promise<void> {
  return withLockedLog(path, 'xce wal verify', (disk) => {
    const found = surveyLog(disk);
    if (found.kind === 'corrupt') {
      const { damage } = found;
      process.exitCode = exitCodes.failed;
      const lines = fields({ log: `CORRUPT: ${describeDamage(damage)}`, state: 'not judged' });
      return report(flags, { log: 'CORRUPT', state: null, damage, divergence: null }, lines);
    }
    const { torn, standing } = found.recovered;
    const history = History.ofLog(found);
    const divergence = findDivergence(history, standing) ?? null;
    if (divergence !== null) process.exitCode = exitCodes.failed;
    const result = {
      log: torn ? 'TRUNCATED' : 'CLEAN',
      state: divergence === null ? 'CLEAN' : 'DIVERGENT',
      damage: torn,
      divergence,
      id: found.identity.name,
      clusterId: history.membershipAt(history.lastLsn)?.cluster.id ?? null,
      lastLsn: history.lastLsn,
      lastTerm: history.termAt(history.lastLsn),
      committedLsn: standing.watermark,
    };
    const lines = fields({
      log: torn ? `TRUNCATED: a start trims the torn write (${describeDamage(torn)})` : result.log,
      state: divergence === null ? result.state : `DIVERGENT: ${divergence}`,
      controller: result.id,
      cluster: result.clusterId,
      'last entry': `LSN ${result.lastLsn}, term ${result.lastTerm}`,
      committed: `LSN ${result.committedLsn}`,
    });
    report(flags, result, lines);
  });
}
