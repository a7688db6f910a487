import { newestLevel } from '../../protocol/version.js';
import type { JobRecord } from '../job.js';
import { heldOn } from './attempts.js';
import { advanceCascades } from './cascades.js';
import type { Change } from './change.js';
import { hold } from './jobs.js';
import { endedAttempt, withAttempt } from './stops.js';
import { dropClaimsOn } from './workers.js';

const maxKeptSteps = 16;

/** The level never falls. A level that this build does not know throws, before later entries can be misread. */
export function upgradeCluster({ state }: Change, level: number): undefined {
  if (level > newestLevel) throw new Error(`it raises the level to ${level}, and this xce knows up to ${newestLevel}`);
  if (level > state.level) state.cluster.put({ ...state.clusterRow, level });
  return undefined;
}

/** Records that the cluster's clock jumped by `byMs`, so that durations can leave the jump out. */
export function stepClock({ state, at }: Change, byMs: number): void {
  const { level, steppedMs, steps } = state.clusterRow;
  state.cluster.put({ level, steppedMs: steppedMs + byMs, steps: [...steps, { at, byMs }].slice(-maxKeptSteps) });
}

/**
 * The first entry of a cluster made from a backup or a survivor. The old cluster may have gone on from there, so any
 * unfinished job may have run, and any id just ahead may have been issued. It is applied offline, and may take long.
 */
export function restore(change: Change, idGap: number): void {
  const { state } = change;
  const end = change.ending('worker-lost', 'the cluster was restored');
  while (state.cascades.size > 0) advanceCascades(change);
  for (const name of [...state.index.workers.keys()]) {
    for (const [id, { attempt }] of heldOn(state, name)) {
      const job = state.job(id) as JobRecord;
      const changes = withAttempt(job, endedAttempt(attempt, end));
      if (!change.move(job, 'requeue', changes)) change.amend(job, changes);
    }
    dropClaimsOn(change, name);
    state.workers.delete(name);
  }
  for (let id = state.index.jobs.after(0); id !== undefined; id = state.index.jobs.after(id)) {
    const job = state.job(id);
    if (job && !job.progress.end) hold(change, job);
  }
  state.nextJobId += idGap;
}
