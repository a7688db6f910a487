import { hash } from 'node:crypto';
import { refuse, type Refusal } from '../../protocol/result.js';
import type { Command } from '../entries.js';
import { initialProgress, queueOf, type JobRecord } from '../job.js';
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

type JobChange = (change: Change, job: JobRecord) => Refusal | undefined;

/** Ownership is checked here, since a request can name a job whose submit is still ahead of it in the log. */
export function changeJob(
  change: Change,
  { id, owner, isAdmin }: { id: string; owner: string; isAdmin: boolean },
  act: JobChange,
): Refusal | undefined {
  const job = change.state.job(id);
  if (!job) return noSuchJob(change.state, id);
  return isAdmin || job.row.owner === owner
    ? act(change, job)
    : refuse('forbidden', `job ${id} belongs to ${job.row.owner}`);
}

/** A job that has ended already stays as it ended. */
export const cancel: JobChange = (change, job) => {
  const end = { at: change.at, reason: 'cancelled', message: null, exitCode: null, signal: null };
  change.move(job, 'cancel', { isHeld: false, end });
  return undefined;
};

export const hold: JobChange = (change, job) => {
  const { id, isHeld, state } = job.progress;
  if (isHeld || change.move(job, 'hold', { isHeld: true })) return undefined;
  return refuse('conflict', `job ${id} is ${state}, and only a pending job can be held`);
};

export const release: JobChange = (change, job) => {
  if (job.progress.isHeld) change.move(job, 'release', { isHeld: false });
  return undefined;
};
