import { hash } from 'node:crypto';
import { refuse, type Refusal } from '../../protocol/result.js';
import type { Command } from '../entries.js';
import { initialProgress, queueOf } from '../job.js';
import { noSuchJob, noSuchQueue } from '../missing.js';
import type { JobRow } from '../rows.js';
import type { Change } from './change.js';

export function submit(
  change: Change,
  { owner, key, spec: { env, ...spec } }: Command & { type: 'jobSubmit' },
): Refusal | string {
  const { state, lsn, at } = change;
  const environment = env && hash('sha256', JSON.stringify(env), 'base64url');
  const row: JobRow = { id: state.nextJobId, lsn, at, owner, key, spec, environment };
  const queue = state.index.queues.get(queueOf(row))?.row;
  if (!queue) return noSuchQueue(queueOf(row));
  if (queue.closed)
    return refuse('conflict', `the queue ${queue.name} is closed; \`xce queues open ${queue.name}\` opens it`);

  if (env && environment && !state.environments.has(environment))
    state.environments.put({ hash: environment, variables: env });
  state.nextJobId++;
  state.jobs.put(row);
  const progress = initialProgress(row);
  change.announceJob('job.submitted', { row, progress });
  return progress.id;
}

/** A job that has ended already stays as it ended. */
export function cancel(change: Change, id: string): Refusal | undefined {
  const job = change.state.job(id);
  if (!job) return noSuchJob(change.state, id);
  const end = { at: change.at, reason: 'cancelled', message: null, exitCode: null, signal: null };
  change.move(job, 'cancel', { isHeld: false, end });
  return undefined;
}

export function setHold(change: Change, id: string, isHeld: boolean): Refusal | undefined {
  const job = change.state.job(id);
  if (!job) return noSuchJob(change.state, id);
  if (job.progress.isHeld === isHeld || change.move(job, isHeld ? 'hold' : 'release', { isHeld })) return undefined;
  return refuse('conflict', `job ${id} is ${job.progress.state}, and only a pending job can be held`);
}
