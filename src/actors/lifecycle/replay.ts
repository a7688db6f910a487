import type { SnapshotHeader } from '../../protocol/log-entry.js';
import { witnessOf } from '../../state/digest.js';
import { StateView } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { Standing } from '../../wal/record.js';
import type { RecoveredLog } from '../../wal/recovery.js';
import { describeDivergence } from '../digest-audit.js';
import type { Replica } from '../replica.js';

/**
 * Replay goes to the witness, which the state must then match, and on to the watermark. Entries beyond it may never have
 * committed. Yields each LSN that the caller must apply up to, or just a pause, and returns the divergence, if any.
 */
export function* checkReplay(
  state: State,
  { snapshot, standing }: { snapshot: SnapshotHeader | null; standing: Standing },
  lastLsn: number,
): Generator<number | 'pause', string | undefined> {
  const { witness, watermark } = standing;
  const shortOf = (lsn: number): string => `its log ends at LSN ${lastLsn}, short of ${lsn}`;

  const inSnapshot = snapshot ? describeDivergence(witnessOf(state), snapshot.witness) : undefined;
  if (inSnapshot !== undefined) return inSnapshot;
  if (witness && witness.lsn >= state.appliedLsn) {
    if (witness.lsn > lastLsn) return shortOf(witness.lsn);
    yield witness.lsn;
    const view = new StateView(state);
    while (view.next() !== undefined) yield 'pause';
    const atWitness = describeDivergence(view.recomputed(), witness);
    if (atWitness !== undefined) return atWitness;
  }
  if (watermark > lastLsn) return shortOf(watermark);
  yield watermark;
  return undefined;
}

/** Replays through the ordinary pump. Either calls `verified`, or has the replica diverge. */
export function replay(replica: Replica, recovered: RecoveredLog, verified: () => void): void {
  const { commits, pump, store, ports, state } = replica;
  const steps = checkReplay(state, recovered, store.log.lastLsn);

  function proceed(): void {
    const { done, value } = steps.next();
    if (done) return value === undefined ? verified() : replica.diverge(value);
    if (value === 'pause') return ports.clock.defer(proceed);
    commits.advanceTo(Math.max(value, state.appliedLsn));
    pump.whenApplied(value, ({ ok }) => ok && ports.clock.defer(proceed));
  }

  proceed();
}
