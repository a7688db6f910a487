import { forEachHeld } from './attempts.js';
import type { Change } from './change.js';
import { doChores } from './chores.js';
import { hold } from './jobs.js';

/**
 * The first entry of a cluster made from a backup or a survivor. The old cluster may have gone on from there, so any
 * unfinished job may have run, and any id just ahead may have been issued. It is applied offline, and may take long.
 */
export function restore(change: Change, idGap: number): void {
  const { state } = change;
  const end = change.ending('worker-lost', 'the cluster was restored');
  while (state.chores.size > 0) doChores(change);
  for (const name of [...state.index.workers.keys()]) {
    forEachHeld(change, name, (job, attempt) => {
      const attempts = job.progress.attempts.with(-1, { ...attempt, end });
      if (!change.move(job, 'requeue', { attempts })) change.amend(job, { attempts });
    });
    state.workers.delete(name);
  }
  for (let id = state.index.jobs.after(0); id !== undefined; id = state.index.jobs.after(id)) {
    const job = state.job(id);
    if (job && !job.progress.end) hold(change, job);
  }
  state.nextJobId += idGap;
}
