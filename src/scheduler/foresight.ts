// A plan may use the room of attempts whose ends are in the log and not yet applied. It follows them there, so both can
// share one commit, and apply checks the room again.
import type { AttemptKey } from '../protocol/worker-messages.js';
import { addTo } from '../state/amounts.js';
import type { WorkerLoad } from '../state/indexes/indexes.js';
import { queueOf, settingsOf } from '../state/job.js';
import type { State } from '../state/state.js';

/** The worker as it will be once these attempts have succeeded. */
export function foresee(state: State, load: WorkerLoad, succeeding: readonly AttemptKey[] = []): WorkerLoad {
  if (succeeding.length === 0) return load;
  const [used, attempts] = [new Map(load.used), new Map(load.attempts)];
  for (const { id, attempt } of succeeding) {
    const held = attempts.get(id);
    if (held?.attempt.number !== attempt) continue;
    if (mayUnblockOthers(state, id)) return load;
    addTo(used, held.need, -1);
    attempts.delete(id);
  }
  return { ...load, used, attempts };
}

/** Such a job may have the better claim to the room, so the plan must wait until it shows. */
function mayUnblockOthers(state: State, id: string): boolean {
  const job = state.job(id);
  if (!job) return true;
  const { row, progress, parent = progress } = job;
  return (
    state.index.dependants.sizeOf(row.id) > 0 ||
    settingsOf({ row, progress: parent }).maxRunning !== null ||
    state.index.queues.get(queueOf(row))?.row.maxRunning !== null
  );
}
