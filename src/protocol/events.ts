import { z } from 'zod';
import { timeSchema } from './fields.js';
import { jobStates } from './job-states.js';

const stamp = { lsn: z.int(), at: timeSchema };

const jobEventTypes = [
  'job.submitted',
  'job.held',
  'job.released',
  'job.updated',
  'job.retried',
  'job.assigned',
  'job.started',
  'job.signalled',
  'job.stopping',
  'job.requeued',
  'job.done',
  'job.failed',
  'job.cancelled',
] as const;

/** What an applied entry did. One entry may give several events, which share its LSN. */
export const eventSchema = z.union([
  z.object({
    ...stamp,
    type: z.enum(jobEventTypes),
    id: z.string(),
    owner: z.string(),
    queue: z.string(),
    state: z.enum(jobStates),
    reason: z.string().nullable(),
    attempt: z.int(),
    worker: z.string().nullable(),
    exitCode: z.int().nullable(),
  }),
  z.object({
    ...stamp,
    type: z.enum([
      'queue.created',
      'queue.updated',
      'queue.deleted',
      'pool.updated',
      'pool.deleted',
      'worker.joined',
      'worker.lost',
      'worker.draining',
      'worker.resumed',
      'worker.removed',
      'token.created',
      'token.revoked',
    ]),
    name: z.string(),
  }),
]);

export type ClusterEvent = z.infer<typeof eventSchema>;
export type JobEvent = Extract<ClusterEvent, { id: string }>;
