import assert from 'node:assert/strict';
import { defaultQueue } from '../protocol/queues.js';
import type { Sign } from './indexes/id-set.js';
import { Indexes } from './indexes/indexes.js';
import { JobTable } from './job-table.js';
import {
  dependencyKey,
  initialProgress,
  type JobRecord,
  splitId,
  targetOf,
  taskIndexesOf,
  unexpandedTask,
} from './job.js';
import type * as rows from './rows.js';
import { type AnyTable, Table } from './table.js';
import { TaskTexts } from './task-texts.js';

export function receiptKey({ owner, key }: Pick<rows.ReceiptRow, 'owner' | 'key'>): string {
  return `${owner} ${key}`;
}

export function cascadeKey({ kind, job, task }: Pick<rows.CascadeRow, 'kind' | 'job' | 'task'>): string {
  return `${kind} ${targetOf({ on: job, task })}`;
}

export function usageKey({ hour, owner, queue }: Pick<rows.UsageRow, 'hour' | 'owner' | 'queue'>): string {
  return `${hour} ${owner} ${queue}`;
}

export function newQueue(name: string): rows.QueueRow {
  return { name, priority: 0, maxRunning: null, closed: false, paused: false };
}

/** For an index that takes the old row out and puts the new one in. */
function recount<Row>(count: (row: Row, sign: Sign) => void): (before?: Row, after?: Row) => void {
  return (before, after) => {
    if (before) count(before, -1);
    if (after) count(after, 1);
  };
}

/** The result of applying the log. Only `applyCommittedEntry` and the loading of a snapshot change it. */
export class State {
  appliedLsn = 0;
  nextJobId = 1;
  /** The last entry that gave an event. It is not in the digest, and may be too high after a snapshot that lacks it. */
  lastEventLsn = 0;
  readonly index = new Indexes();
  /** The row of `cluster`, or what its absence means. */
  clusterRow: rows.ClusterRow = { level: 1, steppedMs: 0, steps: [] };

  readonly cluster = new Table<null, rows.ClusterRow>({
    keyOf: () => null,
    overheadBytes: 100,
    onChange: (_before, after) => (this.clusterRow = after ?? this.clusterRow),
  });
  readonly queues = new Table<string, rows.QueueRow>({
    keyOf: (queue) => queue.name,
    overheadBytes: 350,
    onChange: (before, after) => this.index.countQueue((after ?? before)?.name ?? '', after),
  });
  readonly pools = new Table<string, rows.PoolRow>({
    keyOf: (pool) => pool.name,
    overheadBytes: 200,
    onChange: (before, after) => this.index.countPool((after ?? before)?.name ?? '', after),
  });

  readonly workers = new Table<string, rows.WorkerRow>({
    keyOf: (worker) => worker.name,
    overheadBytes: 1200,
    onChange: (before, after) => this.index.countWorker((after ?? before)?.name ?? '', after),
  });
  readonly environments = new Table<string, rows.EnvironmentRow>({
    keyOf: (environment) => environment.hash,
    overheadBytes: 300,
    onChange: recount(({ base }, sign) => this.index.countEnvironmentUse(base, sign)),
  });
  readonly jobs = new JobTable({
    keyOf: (job) => job.id,
    overheadBytes: 260,
    onChange: recount((row, sign) => {
      this.index.countSubmission(row, sign);
      const job = { row, progress: initialProgress(row) };
      this.index.countJob(job, sign);
      this.index.catalog.countSubmission(job, sign, this.index.jobs.after(0) ?? row.id);
    }),
  });
  readonly progress = new Table<string, rows.ProgressRow>({
    keyOf: (progress) => progress.id,
    overheadBytes: 180,
    onChange: (before, after) => {
      const row = this.jobs.get(Number((after ?? before)?.id));
      assert(row, 'there is progress without a job');
      const was = { row, progress: before ?? initialProgress(row) };
      const is = { row, progress: after ?? initialProgress(row) };
      this.index.recountJob(was, is);
      this.index.catalog.follow(was, is);
      this.index.catalog.followAttempts(before, after);
    },
  });
  readonly tasks = new Table<string, rows.ProgressRow>(
    {
      keyOf: (task) => task.id,
      overheadBytes: 150,
      onChange: (before, after) => {
        const { job, task = 0 } = splitId((after ?? before)?.id ?? '');
        this.index.recountTask({ job, task }, this.jobs.get(job), before, after);
        this.index.catalog.followAttempts(before, after);
      },
    },
    new TaskTexts(),
  );
  readonly dependencies: Table<string, rows.DependencyRow> = new Table<string, rows.DependencyRow>({
    keyOf: dependencyKey,
    overheadBytes: 680,
    onChange: recount((row, sign) =>
      this.index.countDependency(row, sign, this.dependencies.has(dependencyKey({ job: row.job, on: row.on }))),
    ),
  });
  readonly cascades = new Table<string, rows.CascadeRow>({ keyOf: cascadeKey, overheadBytes: 150 });
  readonly usage = new Table<string, rows.UsageRow>({
    keyOf: usageKey,
    overheadBytes: 200,
    onChange: recount((row, sign) => this.index.recentUse.countPast(row, sign)),
  });
  readonly receipts = new Table<string, rows.ReceiptRow>({ keyOf: receiptKey, overheadBytes: 200 });
  readonly tokens = new Table<string, rows.TokenRow>({ keyOf: (token) => token.id, overheadBytes: 150 });

  /**
   * The tables by the names that snapshots and digests use, which must not change: `cascades` is stored as `chores`. A
   * table refers only to those before it, and snapshots keep this order.
   */
  readonly tables: ReadonlyMap<string, AnyTable> = new Map(
    Object.entries({
      cluster: this.cluster,
      queues: this.queues,
      pools: this.pools,
      workers: this.workers,
      environments: this.environments,
      jobs: this.jobs,
      progress: this.progress,
      tasks: this.tasks,
      dependencies: this.dependencies,
      chores: this.cascades,
      usage: this.usage,
      receipts: this.receipts,
      tokens: this.tokens,
    }),
  );

  constructor() {
    this.queues.put(newQueue(defaultQueue));
  }

  get level(): number {
    return this.clusterRow.level;
  }

  get latestAt(): number | undefined {
    return this.index.latestAt;
  }

  get steppedMs(): number {
    return this.clusterRow.steppedMs;
  }

  /** An estimate of what it takes on the heap, which `--max-state` limits. */
  get bytes(): number {
    let bytes = this.index.shapes.bytes;
    for (const table of this.tables.values()) bytes += table.bytes;
    return bytes;
  }

  /** What `--max-jobs` limits. */
  get recordCount(): number {
    return this.jobs.size + this.tasks.size;
  }

  /** A job, an array or a task. A task that has a number of its own is also found by that. */
  job(id: string | number): JobRecord | undefined {
    const { job, task } = splitId(String(id));
    const row = this.jobs.get(job);
    if (!row) return task === undefined ? this.taskNumbered(job) : undefined;
    const progress = this.progress.get(String(job)) ?? initialProgress(row);
    return task === undefined ? { row, progress } : this.task({ row, progress }, task);
  }

  task({ row, progress: parent }: JobRecord, index: number): JobRecord | undefined {
    if (!parent.array || !taskIndexesOf(row).has(index)) return undefined;
    const id = `${row.id}_${index}`;
    return { row, parent, progress: this.tasks.get(id) ?? unexpandedTask(id, parent) };
  }

  environmentOf({ environment }: Pick<rows.JobRow, 'environment'>): rows.Environment {
    const row = environment === undefined ? undefined : this.environments.get(environment);
    const { variables, base, unset = [], envPatterns, context } = row ?? {};
    if (base === undefined) return { env: variables, envPatterns, context };
    const env = { ...this.environments.get(base)?.variables, ...variables };
    for (const name of unset) Reflect.deleteProperty(env, name);
    return { env, envPatterns, context };
  }

  private taskNumbered(number: number): JobRecord | undefined {
    const row = this.jobs.get(this.index.jobs.before(number) ?? 0);
    const index = row?.spec.array?.numbered ? taskIndexesOf(row).at(number - row.id - 1) : undefined;
    return index === undefined ? undefined : this.job(`${row?.id}_${index}`);
  }
}
