import { liveAttempt } from '../job.js';
import type { Change } from './change.js';

/**
 * The first entry of a cluster made from a backup or a survivor. The old cluster may have gone on from there, so any
 * unfinished job may have run, and any id just ahead may have been issued.
 */
export function restore(change: Change, idGap: number): void {
  const { state, at } = change;
  const end = { at, reason: 'worker-lost', message: 'the cluster was restored', exitCode: null, signal: null };
  for (let id = state.index.jobs.after(0); id !== undefined; id = state.index.jobs.after(id)) {
    const job = state.job(String(id));
    if (!job) continue;
    const attempt = liveAttempt(job.progress);
    const attempts = attempt ? job.progress.attempts.with(-1, { ...attempt, end }) : job.progress.attempts;
    const hasMoved = change.move(job, attempt ? 'requeue' : 'hold', { attempts, isHeld: true });
    if (attempt && !hasMoved) state.progress.put({ ...job.progress, attempts });
  }
  for (const name of [...state.index.workers.keys()]) state.workers.delete(name);
  state.nextJobId += idGap;
}
