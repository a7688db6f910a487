import { refuse, type Refusal } from '../protocol/result.js';
import { splitId } from './job.js';
import type { State } from './state.js';

export function noSuchJob(state: State, id: string): Refusal {
  const { job } = splitId(id);
  if (state.jobs.has(job)) return refuse('not_found', `job ${job} has no task ${id}`);
  const wasIssued = job < state.nextJobId;
  return refuse(
    'not_found',
    wasIssued ? `job ${id} is not on record; finished jobs are purged after a while` : `there is no job ${id}`,
  );
}

export function noSuchQueue(name: string): Refusal {
  return refuse('not_found', `there is no queue ${name}; \`xce queues list\` shows those that exist`);
}

export function noSuchWorker(name: string): Refusal {
  return refuse('not_found', `there is no worker ${name}; \`xce workers list\` shows those that exist`);
}

export function noSuchPool(name: string): Refusal {
  return refuse('not_found', `there is no pool ${name}; \`xce pools list\` shows those that exist`);
}
