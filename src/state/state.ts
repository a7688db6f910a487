import assert from 'node:assert/strict';
import { defaultQueue } from '../protocol/queues.js';
import { Indexes, type Sign } from './indexes.js';
import { initialProgress, type JobRecord } from './job.js';
import type { EnvironmentRow, JobRow, ProgressRow, QueueRow, ReceiptRow, TokenRow, WorkerRow } from './rows.js';
import { Table, type AnyTable } from './table.js';

export function receiptKey({ owner, key }: { readonly owner: string; readonly key: string }): string {
  return `${owner} ${key}`;
}

export function newQueue(name: string): QueueRow {
  return { name, priority: 0, maxRunning: null, closed: false, paused: false };
}

/** What the log comes to. Only the apply seam changes it. */
export class State {
  appliedLsn = 0;
  nextJobId = 1;
  readonly index = new Indexes();

  readonly queues = new Table<string, QueueRow>(
    (queue) => queue.name,
    (before, after) => this.index.countQueue((after ?? before)?.name ?? '', after),
  );
  readonly workers = new Table<string, WorkerRow>(
    (worker) => worker.name,
    (before, after) => this.index.countWorker((after ?? before)?.name ?? '', after),
  );
  readonly environments = new Table<string, EnvironmentRow>((environment) => environment.hash);
  readonly jobs = new Table<number, JobRow>(
    (job) => job.id,
    (before, after) => {
      if (before) this.countJob(before, -1);
      if (after) this.countJob(after, 1);
    },
  );
  readonly progress = new Table<string, ProgressRow>(
    (progress) => progress.id,
    (before, after) => {
      const row = this.jobs.get(Number((after ?? before)?.id));
      assert(row, 'there is progress without a job');
      this.index.countProgress({ row, progress: before ?? initialProgress(row) }, -1);
      this.index.countProgress({ row, progress: after ?? initialProgress(row) }, 1);
    },
  );
  readonly receipts = new Table<string, ReceiptRow>(receiptKey);
  readonly tokens = new Table<string, TokenRow>((token) => token.id);

  /** A table refers only to those before it, and snapshots keep this order. */
  readonly tables: ReadonlyMap<string, AnyTable> = new Map<string, AnyTable>([
    ['queues', this.queues],
    ['workers', this.workers],
    ['environments', this.environments],
    ['jobs', this.jobs],
    ['progress', this.progress],
    ['receipts', this.receipts],
    ['tokens', this.tokens],
  ]);

  constructor() {
    this.queues.put(newQueue(defaultQueue));
  }

  job(id: string): JobRecord | undefined {
    const row = this.jobs.get(Number(id));
    return row && { row, progress: this.progress.get(id) ?? initialProgress(row) };
  }

  environmentOf({ environment }: JobRow): EnvironmentRow['variables'] | undefined {
    return environment === undefined ? undefined : this.environments.get(environment)?.variables;
  }

  private countJob(row: JobRow, sign: Sign): void {
    this.index.countSubmission(row, sign);
    this.index.countProgress({ row, progress: initialProgress(row) }, sign);
  }
}
