import type { Witness } from '../../protocol/log-entry.js';
import { witnessOf } from '../../state/digest.js';
import { StateView } from '../../state/snapshot.js';
import type { RecoveredLog } from '../../wal/recovery.js';
import { describeDivergence } from '../digest-audit.js';
import type { Replica } from '../replica.js';

/**
 * Replays through the ordinary pump: to the witness, which the state must then match, and on to the watermark.
 * Entries beyond it may never have committed. Either calls `verified`, or has the replica diverge.
 */
export function replay(replica: Replica, { snapshot, standing }: RecoveredLog, verified: () => void): void {
  const { commits, pump, store, ports } = replica;
  const { witness, watermark } = standing;

  function matches(actual: Witness, expected: Witness): boolean {
    const divergence = describeDivergence(actual, expected);
    if (divergence !== undefined) replica.diverge(divergence);
    return divergence === undefined;
  }

  function replayTo(lsn: number, next: () => void): void {
    if (lsn > store.log.lastLsn) return replica.diverge(`its log ends at LSN ${store.log.lastLsn}, short of ${lsn}`);
    commits.advanceTo(lsn);
    pump.whenApplied(lsn, ({ ok }) => ok && ports.clock.defer(next));
  }

  function recompute(view: StateView, expected: Witness): void {
    if (view.next() !== undefined) ports.clock.defer(() => recompute(view, expected));
    else if (matches(view.recomputed(), expected)) replayTo(watermark, verified);
  }

  if (snapshot && !matches(witnessOf(replica.state), snapshot.witness)) return;
  commits.advanceTo(replica.state.appliedLsn);
  if (witness && witness.lsn >= replica.state.appliedLsn)
    replayTo(witness.lsn, () => recompute(new StateView(replica.state), witness));
  else replayTo(watermark, verified);
}
