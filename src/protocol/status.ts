import { z } from 'zod';

export const memberStatusSchema = z.object({
  id: z.string(),
  address: z.string(),
  voter: z.boolean(),
  /** As the leader sees it; null on any other node. */
  mode: z.enum(['leader', 'streaming', 'catchingUp', 'disconnected']).nullable(),
  ackedLsn: z.number().nullable(),
  /** The highest feature level that it knows; null while it is not connected to this node. */
  knownLevel: z.number().nullable(),
  /** How far its clock is ahead of the cluster's time; null if this node has no reading of it. */
  clockSkewMs: z.number().nullable(),
});

export const statusSchema = z.object({
  id: z.string(),
  clusterId: z.string().nullable(),
  /** The feature level, as far as this node has applied the log. */
  level: z.number(),
  role: z.enum(['leader', 'follower', 'candidate', 'learner']),
  term: z.number(),
  leader: z.string().nullable(),
  lastLsn: z.number(),
  committedLsn: z.number(),
  appliedLsn: z.number(),
  snapshotLsn: z.number(),
  digest: z.string(),
  pendingCommits: z.number(),
  /** This start's verdicts; null until reached. */
  recovery: z.object({
    log: z.enum(['CLEAN', 'TRUNCATED', 'CORRUPT']).nullable(),
    state: z.enum(['CLEAN', 'DIVERGENT']).nullable(),
  }),
  fenced: z.string().nullable(),
  /** When this process last came back from a fence, what that was for, and the folder that has the old files, if any. */
  healed: z.object({ at: z.iso.datetime(), from: z.string(), oldFiles: z.string().nullable() }).nullable(),
  /** Whether a request sent to this node can be served now, here or by its leader. */
  ready: z.boolean(),
  /** Troubles short of a fence, such as a stalled disk or a refused peer. */
  warnings: z.array(z.string()),
  members: z.array(memberStatusSchema),
});

export type MemberStatus = z.infer<typeof memberStatusSchema>;
export type Status = z.infer<typeof statusSchema>;
