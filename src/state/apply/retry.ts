import { refuse } from '../../protocol/result.js';
import { isLive, type JobRecord } from '../job.js';
import { brokenPrerequisite } from './dependencies.js';
import { reopen, retryJob } from './endings.js';
import { objectionToQueue, type JobChange } from './jobs.js';

/**
 * A retry keeps the job's id, and attempt numbers go on. An array reruns its failed tasks, and its cancelled tasks too
 * if the array itself was cancelled.
 */
export const retry: JobChange = (change, job) => {
  const { state } = change;
  const { row, progress, parent } = job;
  const broken = brokenPrerequisite(state, row.id);
  const objection =
    broken === undefined ? objectionTo(job) : `it depends on job ${broken}, which did not end as it needs`;
  if (objection !== undefined) return refuse('conflict', `job ${progress.id} cannot be retried: ${objection}`);
  const closed = objectionToQueue(state, row);
  if (closed) return closed;
  if (parent?.end) reopen(change, { row, progress: parent });
  retryJob(change, state.job(progress.id) ?? job, progress.state === 'cancelled' ? 'retryAll' : 'retryFailed');
  return undefined;
};

function objectionTo({ row, progress, parent }: JobRecord): string | undefined {
  const { state, end, array } = progress;
  if (array && !end) return array.counts.failed > 0 ? undefined : 'none of its tasks has failed';
  if (state !== 'failed' && state !== 'cancelled') return `it is ${state}`;
  if (isLive(progress)) return 'it is still being stopped';
  return parent?.array?.areUnexpandedCancelled ? `its whole array was cancelled, so retry ${row.id}` : undefined;
}
