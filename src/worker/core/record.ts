import { z } from 'zod';
import type { Done } from '../../ports/disk.js';
import {
  attemptKeySchema,
  excessSchema,
  launchSchema,
  workerFactSchema,
  type AttemptKey,
  type Excess,
  type WorkerFact,
} from '../../protocol/worker-messages.js';
import { attemptName, type EndFact } from './runner.js';

export function isEnd(fact: WorkerFact): fact is EndFact {
  return fact.type === 'jobFinish' || fact.type === 'jobFail';
}

const limitsSchema = launchSchema.pick({ timeLimitMs: true, memoryBytes: true });

type Limits = z.infer<typeof limitsSchema>;

export const journalEntrySchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('joined'), clusterId: z.string(), term: z.int() }),
  z.object({ type: z.literal('controllers'), addresses: z.array(z.string()) }),
  z.object({ type: z.literal('accepted'), key: attemptKeySchema }),
  // Only release 1.0.0 adds these two.
  z.object({ type: z.literal('limited'), key: attemptKeySchema, limits: limitsSchema }),
  z.object({ type: z.literal('exceeded'), key: attemptKeySchema, limit: excessSchema }),
  z.object({ type: z.literal('ended'), fact: workerFactSchema.refine(isEnd) }),
  z.object({ type: z.literal('forgotten'), key: attemptKeySchema }),
]);

export type JournalEntry = z.infer<typeof journalEntrySchema>;

export interface RecordedAttempt {
  readonly key: AttemptKey;
  limits?: Limits;
  /** The limit for which it was told to stop. */
  exceeded?: Excess;
  end?: EndFact;
}

/** What a worker knows across restarts. */
export class Memory {
  cluster: { readonly clusterId: string; readonly term: number } | undefined;
  /** The members, as a leader last listed them. */
  controllers: string[] = [];
  readonly attempts = new Map<string, RecordedAttempt>();

  constructor(readonly incarnation: string) {}

  apply(change: JournalEntry): void {
    switch (change.type) {
      case 'joined':
        this.cluster = { clusterId: change.clusterId, term: change.term };
        break;
      case 'controllers':
        this.controllers = change.addresses;
        break;
      case 'accepted':
        this.attempts.set(attemptName(change.key), { key: change.key });
        break;
      case 'limited':
        this.amend(change.key, { limits: change.limits });
        break;
      case 'exceeded':
        this.amend(change.key, { exceeded: change.limit });
        break;
      case 'ended':
        this.amend(change.fact, { end: change.fact });
        break;
      case 'forgotten':
        this.attempts.delete(attemptName(change.key));
    }
  }

  /** The fewest changes that rebuild it. */
  *changes(): Iterable<JournalEntry> {
    if (this.cluster) yield { type: 'joined', ...this.cluster };
    if (this.controllers.length > 0) yield { type: 'controllers', addresses: this.controllers };
    for (const { key, limits, exceeded, end } of this.attempts.values()) {
      yield { type: 'accepted', key };
      if (limits) yield { type: 'limited', key, limits };
      if (exceeded) yield { type: 'exceeded', key, limit: exceeded };
      if (end) yield { type: 'ended', fact: end };
    }
  }

  private amend(key: AttemptKey, fields: Partial<RecordedAttempt>): void {
    const attempt = this.attempts.get(attemptName(key));
    if (attempt) Object.assign(attempt, fields);
  }
}

/** The port to the worker's disk. A crash keeps every synced change, and some prefix of the rest. */
export interface DurableRecord {
  /** Includes the changes that are not yet durable. */
  readonly memory: Memory;
  append(change: JournalEntry): void;
  /** Makes every change so far durable. Calls made together share one sync, and are answered in order. */
  sync(done: Done): void;
  /** The same, but it blocks, and throws on failure. */
  syncNow(): void;
}
