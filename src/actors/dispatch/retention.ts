import { limits } from '../../protocol/limits.js';
import { mayBePurged, minKeyLifeMs } from '../../state/apply/purge.js';
import type { JobRow } from '../../state/rows.js';
import { receiptKey } from '../../state/state.js';
import { toleratedSkewMs } from '../consensus/peers/cluster-time.js';
import type { DispatchContext } from './context.js';
import { rowBytes, type Space } from './space.js';

/** These two bound what applying a purge costs. */
const maxPurgedPerEntry = 500;
const maxCharactersPerEntry = 1024 * 1024;
/** Rows that a fast clock has dated ahead are passed over, up to this many. */
const maxScannedRows = 2000;
/** Above this share of their limit, lost workers go whatever their age. */
const crowdedShare = 0.9;
/** The leader that stamped a key and the one that purges it may each be off by a little. */
const keyLifeMs = minKeyLifeMs + 2 * toleratedSkewMs;

/** Purges through the log, oldest first, one entry at a time. Ages come from `time.ago`, which no step can stretch. */
export class Retention {
  private isPurging = false;
  /** Since when we have known the keys up to this LSN. It gives an age to those that are dated ahead. */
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
    // Apart, since each may need a date of its own.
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
   * Apply keeps a purged job's key only if the entry's date makes it under an hour old. After a step forward, young jobs
   * look older than that, so they go in entries that are dated back to their own time.
   */
  private dueJobs(): { jobs: number[]; at: number } {
    const { state, settings } = this.context;
    const [now, endedBy, keysBy] = [this.context.now(), this.context.ago(settings.retentionMs), this.keysMadeBy()];
    let { records, bytes } = this.space.excess;
    let [scanned, characters, at] = [0, 0, now];
    const jobs: number[] = [];
    for (const [id, endedAt] of state.index.ended) {
      if (jobs.length === maxPurgedPerEntry || characters > maxCharactersPerEntry || scanned++ === maxScannedRows)
        break;
      const isDue = records > 0 || bytes > 0 || endedAt <= endedBy;
      if (!isDue && endedAt <= now) break;
      const row = isDue ? state.jobs.get(id) : undefined;
      if (!row) continue;
      const wouldLoseKey = row.at > keysBy && row.at + minKeyLifeMs <= at;
      if (wouldLoseKey && jobs.length === 0) at = row.at + minKeyLifeMs / 2;
      else if (wouldLoseKey || (at < now && row.at > at)) break;
      const [length, tasks] = [this.lengthOf(row), state.index.tasks.sizeOf(id)];
      jobs.push(id);
      characters += length;
      records -= 1 + tasks;
      bytes -= length + tasks * rowBytes.task;
    }
    return { jobs, at };
  }

  /** A key that goes too soon runs a job twice, and one that stays an hour too long costs little. */
  private keysMadeBy(): number {
    return this.context.ago(keyLifeMs, { doubtsAll: true });
  }

  /** Of the rows that go with the job at once. */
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

  /** `expiresAt` is the date by which apply takes them all for expired. */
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
