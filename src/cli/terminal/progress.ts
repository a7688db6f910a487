import type { Job } from '../../protocol/jobs.js';
import { stateOf, taskCountsOf } from './job-views.js';

const barWidth = 20;

/** How far a wait for several jobs has come. */
export interface Place {
  readonly ended: number;
  readonly total: number;
}

/** The bar counts an array's tasks, or else the jobs that are waited for. */
export function progressLine(job: Job, place: Place): string {
  const { tasks, array } = job;
  const { ended, total } =
    tasks && array ? { ended: tasks.done + tasks.failed + tasks.cancelled, total: array.size } : place;
  const bar = '#'.repeat(Math.floor((barWidth * ended) / total)).padEnd(barWidth, '-');
  const doing = tasks && job.reason === null ? taskCountsOf(job) : stateOf(job);
  return `[${bar}] ${ended}/${total}  job ${job.id}: ${doing}`;
}
