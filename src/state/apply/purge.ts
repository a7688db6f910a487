import type { Fact } from '../entries.js';
import type { WorkerRow } from '../rows.js';
import type { Change } from './change.js';
import { releaseEnvironment } from './environments.js';
import { fingerprint } from './keys.js';
import { removeWorker } from './workers.js';

/** An idempotency key is remembered as long as its job, and at least this long. */
export const minKeyLifeMs = 3_600_000;

/** Only a lost worker may be purged, as it holds no attempt. A draining one is kept, so that it returns draining. */
export function mayBePurged(worker: WorkerRow | undefined): worker is WorkerRow & { lostAt: number } {
  return worker !== undefined && worker.lostAt !== null && !worker.draining;
}

/** The leader chose what to purge; whether each may go is checked again here. */
export function purge(change: Change, { jobs, receipts, workers = [] }: Fact & { type: 'purge' }): void {
  const { state, at } = change;
  for (const key of receipts) if ((state.receipts.get(key)?.at ?? at) + minKeyLifeMs <= at) state.receipts.delete(key);
  for (const name of workers) if (mayBePurged(state.workers.get(name))) removeWorker(change, name);
  // A cascade may still need to know how one of them ended.
  for (const id of state.cascades.size > 0 ? [] : jobs) {
    const row = state.index.ended.has(id) ? state.jobs.get(id) : undefined;
    if (!row) continue;
    const { owner, key, spec, lsn, environment } = row;
    state.progress.delete(String(id));
    state.jobs.delete(id);
    if (state.index.prerequisites.sizeOf(id) > 0) change.addCascade('forgetDependencies', id);
    if (state.index.tasks.sizeOf(id) > 0) change.addCascade('forgetTasks', id);
    releaseEnvironment(state, environment);
    if (row.at + minKeyLifeMs <= at) continue;
    state.receipts.put({
      owner,
      key,
      at,
      request: fingerprint({ type: 'jobSubmit', spec, owner, key }),
      lsn,
      id: String(id),
    });
  }
}
