// A plan may use the room of attempts whose ends are in the log and not yet applied. It follows them there, so both can
// share one commit, and apply checks the room again.
import type { AttemptKey } from '../protocol/worker-messages.js';
import { addTo } from '../state/amounts.js';
import type { Demand } from '../state/demand.js';
import type { WorkerLoad } from '../state/indexes/loads.js';
import { settingsOf } from '../state/job.js';
import type { State } from '../state/state.js';

/** The worker as it will be once these attempts have succeeded. */
export function foresee(state: State, load: WorkerLoad, succeeding: readonly AttemptKey[] = []): WorkerLoad {
  if (succeeding.length === 0) return load;
  const [used, attempts] = [new Map(load.used), new Map(load.attempts)];
  for (const { id, attempt } of succeeding) {
    const held = attempts.get(id);
    if (held?.attempt.number !== attempt) continue;
    if (!held.isWanted || mayUnblockOthers(state, id, held.demand)) return load;
    addTo(used, held.need, -1);
    attempts.delete(id);
  }
  return { ...load, used, attempts };
}

/** Such a job may have the better claim to the room, so the plan must wait until it shows. */
function mayUnblockOthers(state: State, id: string, { queue }: Demand): boolean {
  const job = state.job(id);
  const { maxRunning, maxCpusPerOwner, maxGpusPerOwner } = state.index.queues.get(queue)?.row ?? {};
  if (!job || typeof (maxRunning ?? maxCpusPerOwner ?? maxGpusPerOwner) === 'number') return true;
  const drawsOnPool = job.row.spec.resources !== undefined && state.pools.size > 0;
  return drawsOnPool || state.index.dependants.sizeOf(job.row.id) > 0 || settingsOf(job).maxRunning !== null;
}
