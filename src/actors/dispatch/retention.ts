import { limits } from '../../protocol/limits.js';
import { mayBePurged, minKeyLifeMs } from '../../state/apply/purge.js';
import type { JobRow } from '../../state/rows.js';
import { receiptKey } from '../../state/state.js';
import { toleratedSkewMs } from '../consensus/peers/cluster-time.js';
import type { DispatchContext } from './context.js';
import { rowBytes, type Size, type Space } from './space.js';

/** These two bound what applying a purge costs. */
const maxPurgedPerEntry = 500;
const maxCharactersPerEntry = 1024 * 1024;
/** Rows that a fast clock has dated ahead are passed over, up to this many. */
const maxScannedRows = 2000;
/** A crowded cluster keeps a finished job this long, for whoever waits for it, unless another job needs the space. */
const leastRetentionMs = 10_000;
/** Above this share of their limit, lost workers go whatever their age. */
const crowdedShare = 0.9;
/**
 * How long an idempotency key is kept. It allows for skew on both the leader that stamped it and the one that purges
 * it.
 */
const keyLifeMs = minKeyLifeMs + 2 * toleratedSkewMs;

/**
 * Purges old jobs, workers and receipts by appending `purge` facts, oldest first. Cutoffs come from `context.ago`, so a
 * clock step cannot make a row look older than it is.
 */
export class Retention {
  private isPurging = false;
  /** Every receipt up to `lsn` existed at monotonic time `since`. That gives an age to receipts dated in the future. */
  private known: { readonly lsn: number; readonly since: number } | undefined;

  constructor(
    private readonly context: DispatchContext,
    private readonly space: Space,
  ) {}

  maybePurge(): void {
    const { state } = this.context;
    if (this.isPurging || state.cascades.size > 0) return;
    const { jobs, at } = this.dueJobs();
    const { receipts, expiresAt } = this.dueReceipts();
    const workers = this.dueWorkers();
    const nothing = { type: 'purge', jobs: [], receipts: [] } as const;
    const onApplied = (): void => {
      this.isPurging = false;
      this.maybePurge();
    };
    // Jobs, workers and receipts go in separate entries, since each kind may need its own date.
    if (jobs.length > 0) this.context.propose({ ...nothing, jobs }, onApplied, at);
    else if (workers.length > 0) this.context.propose({ ...nothing, workers }, onApplied);
    if (receipts.length > 0) {
      const isOnlyEntry = jobs.length + workers.length === 0;
      this.context.propose(
        { ...nothing, receipts },
        isOnlyEntry ? onApplied : undefined,
        Math.max(this.context.now(), expiresAt),
      );
    }
    this.isPurging = jobs.length + workers.length + receipts.length > 0;
  }

  /**
   * Apply keeps a purged job's key only if the job is under an hour old at the entry's date. After a clock step
   * forward, young jobs look older than that, so they are purged by entries dated back to their own time.
   */
  private dueJobs(): { jobs: number[]; at: number } {
    const { state, settings } = this.context;
    const [now, endedBy, keysBy] = [this.context.now(), this.context.ago(settings.retentionMs), this.keysMadeBy()];
    const { excess, shortage } = this.space;
    const readBy = this.context.ago(leastRetentionMs);
    let [scanned, characters, records, bytes, at] = [0, 0, 0, 0, now];
    const isLeft = (size: Size): boolean => records < size.records || bytes < size.bytes;
    const jobs: number[] = [];
    for (const [id, endedAt] of state.index.ended) {
      if (jobs.length === maxPurgedPerEntry || characters > maxCharactersPerEntry || scanned++ === maxScannedRows)
        break;
      const isFresh = endedAt > readBy && endedAt <= now;
      const isDue = isLeft(shortage) || (isLeft(excess) && !isFresh) || endedAt <= endedBy;
      if (!isDue && endedAt <= now) break;
      const row = isDue ? state.jobs.get(id) : undefined;
      if (!row) continue;
      const wouldLoseKey = row.at > keysBy && row.at + minKeyLifeMs <= at;
      if (wouldLoseKey && jobs.length === 0) at = row.at + minKeyLifeMs / 2;
      else if (wouldLoseKey || (at < now && row.at > at)) break;
      const [length, tasks] = [this.lengthOf(row), state.index.tasks.sizeOf(id)];
      jobs.push(id);
      characters += length;
      records += 1 + tasks;
      bytes += length + tasks * rowBytes.task;
    }
    return { jobs, at };
  }

  /** A cautious cutoff for keys: a key purged too soon can run a job twice, and one kept too long costs little. */
  private keysMadeBy(): number {
    return this.context.ago(keyLifeMs, { doubtsAll: true });
  }

  /** The length of the rows that the purge entry itself deletes for this job. Its tasks go later, in a cascade. */
  private lengthOf({ id, environment = '' }: JobRow): number {
    const { jobs, progress, environments, index } = this.context.state;
    const ownEnvironment = index.environmentUses.get(environment) === 1 ? environments.lengthOf(environment) : 0;
    return jobs.lengthOf(id) + progress.lengthOf(String(id)) + ownEnvironment;
  }

  private dueWorkers(): string[] {
    const { state, settings } = this.context;
    const excess = state.workers.size - limits.workers * crowdedShare;
    const lostBy = this.context.ago(settings.retentionMs);
    return [...state.index.workers.values()]
      .map(({ row }) => row)
      .filter(mayBePurged)
      .sort((a, b) => a.lostAt - b.lostAt)
      .filter(({ lostAt }, index) => index < excess || lostAt <= lostBy)
      .slice(0, maxPurgedPerEntry)
      .map(({ name }) => name);
  }

  /** `expiresAt` is the earliest date for the entry at which apply sees all of these receipts as expired. */
  private dueReceipts(): { receipts: string[]; expiresAt: number } {
    const { state, clock } = this.context;
    const [now, madeBy] = [this.context.now(), this.keysMadeBy()];
    const oldThroughLsn = this.known && clock.monotonic() - this.known.since >= keyLifeMs ? this.known.lsn : 0;
    const receipts: string[] = [];
    let [expiresAt, scanned] = [0, 0];
    for (const receipt of state.receipts.values()) {
      if (receipts.length === maxPurgedPerEntry || scanned++ === maxScannedRows) break;
      if (receipt.at <= madeBy || receipt.lsn <= oldThroughLsn) {
        receipts.push(receiptKey(receipt));
        expiresAt = Math.max(expiresAt, receipt.at + minKeyLifeMs);
      } else if (receipt.at <= now + toleratedSkewMs) break;
      else if (!this.known || oldThroughLsn > 0) this.known = { lsn: state.appliedLsn, since: clock.monotonic() };
    }
    return { receipts, expiresAt };
  }
}
