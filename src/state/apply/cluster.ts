import { newestLevel } from '../../protocol/version.js';
import type { Change } from './change.js';

const maxKeptSteps = 16;

/** A level only rises. One that this build does not know stops it here, before it can misread what follows. */
export function upgradeCluster({ state }: Change, level: number): undefined {
  if (level > newestLevel) throw new Error(`it raises the level to ${level}, and this xce knows up to ${newestLevel}`);
  if (level > state.level) state.cluster.put({ ...state.clusterRow, level });
  return undefined;
}

/** The date has jumped, and no time has passed. */
export function stepClock({ state, at }: Change, byMs: number): void {
  const { level, steppedMs, steps } = state.clusterRow;
  state.cluster.put({ level, steppedMs: steppedMs + byMs, steps: [...steps, { at, byMs }].slice(-maxKeptSteps) });
}
