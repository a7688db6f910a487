import type { JobUpdate } from '../../protocol/jobs.js';
import { type Refusal, refuse } from '../../protocol/result.js';
import { formatDuration } from '../../protocol/time.js';
import { sizeOf } from '../demand.js';
import { isLive, type JobRecord, queueOf, settingsOf, updatesOf } from '../job.js';
import { noSuchQueue } from '../missing.js';
import { ownerLimits } from '../quotas.js';
import type { QueueRow } from '../rows.js';
import type { State } from '../state.js';

// What a queue asks of a job. A submit, an update and a retry all come through here.

export function objectionToQueue(state: State, name: string): Refusal | undefined {
  const queue = state.index.queues.get(name)?.row;
  if (!queue) return noSuchQueue(name);
  return queue.closed
    ? refuse('conflict', `the queue ${name} is closed; \`xce queues open ${name}\` opens it`)
    : undefined;
}

/** The job as it would be after these updates. One that names no time limit gets that of the queue that it is in. */
export function updated(state: State, job: JobRecord, given?: JobUpdate): JobRecord {
  const { row, progress } = job;
  const updates = given ? { ...progress.updates, ...given } : progress.updates;
  const hasQueuesLimit = given?.timeLimitMs === undefined ? progress.hasQueuesLimit : undefined;
  const lacksLimit = row.spec.timeLimitMs === undefined && updates?.timeLimitMs === undefined;
  if (!isLive(progress) && (lacksLimit || (hasQueuesLimit && given?.queue !== undefined))) {
    const queue = state.index.queues.get(sizeOf(row, updates).queue)?.row;
    const timeLimitMs = queue?.defaultTimeLimitMs ?? queue?.maxTimeLimitMs ?? undefined;
    if (timeLimitMs || hasQueuesLimit)
      return { row, progress: { ...progress, updates: { ...updates, timeLimitMs }, hasQueuesLimit: true } };
  }
  return given ? { row, progress: { ...progress, updates, hasQueuesLimit } } : job;
}

export function objectionToPolicy(state: State, job: JobRecord): Refusal | undefined {
  const queue = state.index.queues.get(queueOf(job))?.row;
  const breach = queue && breachOf(queue, job);
  return breach === undefined ? undefined : refuse('forbidden', `the queue ${queueOf(job)} ${breach}`);
}

function breachOf(queue: QueueRow, job: JobRecord): string | undefined {
  const { owners, maxTimeLimitMs, maxPriority, minGpus } = queue;
  const { owner, spec } = job.row;
  const { priority, timeLimitMs } = settingsOf(job);
  const size = sizeOf(job.row, updatesOf(job));
  if (owners?.length && !owners.includes(owner)) return `is not open to ${owner}`;
  if (maxTimeLimitMs && (timeLimitMs ?? Infinity) > maxTimeLimitMs)
    return `allows a time limit of at most ${formatDuration(maxTimeLimitMs)}`;
  if (priority > (maxPriority ?? Infinity)) return `allows a priority of at most ${maxPriority}`;
  if (size.gpus < (minGpus ?? 0)) return `takes only jobs that ask for GPUs: at least ${minGpus}`;
  for (const [limit, kind, things] of ownerLimits)
    if (size[kind] * (spec.nodes ?? 1) > (queue[limit] ?? Infinity))
      return `allows each owner at most ${queue[limit]} ${things}`;
  return undefined;
}
