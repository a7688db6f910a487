import { limits } from '../../protocol/limits.js';
import { mayBePurged, minKeyLifeMs } from '../../state/apply/purge.js';
import type { JobRow } from '../../state/rows.js';
import { receiptKey } from '../../state/state.js';
import type { DispatchContext } from '../contract.js';
import { toleratedSkewMs } from '../peers/cluster-time.js';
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
    if (this.isPurging || this.context.state.chores.size > 0) return;
    const [jobs, workers] = [this.dueJobs(), this.dueWorkers()];
    const { receipts, expiresAt } = this.dueReceipts();
    if (jobs.length + receipts.length + workers.length === 0) return;
    this.isPurging = true;
    const onApplied = (): void => {
      this.isPurging = false;
      this.maybePurge();
    };
    // An entry that is dated ahead would cut short the keys of the jobs in it.
    if (expiresAt <= this.context.time.now())
      this.context.propose({ type: 'purge', jobs, receipts, workers }, onApplied);
    else this.context.propose({ type: 'purge', jobs: [], receipts, workers }, onApplied, expiresAt);
  }

  private dueJobs(): number[] {
    const { state, settings, time } = this.context;
    const [now, endedBy, keysBy] = [time.now(), time.ago(settings.retentionMs), time.ago(minKeyLifeMs)];
    let { records, bytes } = this.space.excess;
    let [scanned, characters] = [0, 0];
    const ids: number[] = [];
    for (const [id, endedAt] of state.index.ended) {
      if (ids.length === maxPurgedPerEntry || characters > maxCharactersPerEntry || scanned++ === maxScannedRows) break;
      const isDue = records > 0 || bytes > 0 || endedAt <= endedBy;
      if (!isDue && endedAt <= now) break;
      const row = isDue ? state.jobs.get(id) : undefined;
      // Apply keeps no key that is an hour old by the date, so after a step forward the job must keep it.
      if (!row || (row.at > keysBy && row.at + minKeyLifeMs <= now)) continue;
      const [length, tasks] = [this.lengthOf(row), state.index.tasks.sizeOf(id)];
      ids.push(id);
      characters += length;
      records -= 1 + tasks;
      bytes -= length + tasks * rowBytes.task;
    }
    return ids;
  }

  /** Of the rows that go with the job at once. */
  private lengthOf({ id, environment = '' }: JobRow): number {
    const { jobs, progress, environments, index } = this.context.state;
    const ownEnvironment = index.environmentUses.get(environment) === 1 ? environments.lengthOf(environment) : 0;
    return jobs.lengthOf(id) + progress.lengthOf(String(id)) + ownEnvironment;
  }

  private dueWorkers(): string[] {
    const { state, settings, time } = this.context;
    const excess = state.workers.size - limits.workers * crowdedShare;
    const lostBy = time.ago(settings.retentionMs);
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
    const { state, time, clock } = this.context;
    const [now, madeBy] = [time.now(), time.ago(keyLifeMs)];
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
