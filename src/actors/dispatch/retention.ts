import { limits } from '../../protocol/limits.js';
import { mayBePurged, minKeyLifeMs } from '../../state/apply/purge.js';
import { receiptKey } from '../../state/state.js';
import type { DispatchContext } from '../contract.js';

const maxPurgedPerEntry = 500;
/** Above this share of their limit, finished jobs and lost workers go whatever their age. */
const crowdedShare = 0.9;

/** Purges through the log, oldest first, one entry at a time. */
export class Retention {
  private isPurging = false;

  constructor(private readonly context: DispatchContext) {}

  maybePurge(): void {
    if (this.isPurging || this.context.state.chores.size > 0) return;
    const now = this.context.clock.now();
    const [jobs, receipts, workers] = [this.dueJobs(now), this.dueReceipts(now), this.dueWorkers(now)];
    if (jobs.length + receipts.length + workers.length === 0) return;
    this.isPurging = true;
    this.context.propose({ type: 'purge', jobs, receipts, workers }, () => {
      this.isPurging = false;
      this.maybePurge();
    });
  }

  private dueJobs(now: number): number[] {
    const { state, settings } = this.context;
    let excess = state.recordCount - Math.floor(settings.maxJobs * crowdedShare);
    const ids: number[] = [];
    for (const [id, endedAt] of state.index.ended) {
      if (ids.length === maxPurgedPerEntry || (excess <= 0 && endedAt + settings.retentionMs > now)) break;
      ids.push(id);
      excess -= 1 + state.index.tasks.sizeOf(id);
    }
    return ids;
  }

  private dueWorkers(now: number): string[] {
    const { state, settings } = this.context;
    const excess = state.workers.size - limits.workers * crowdedShare;
    return [...state.index.workers.values()]
      .map(({ row }) => row)
      .filter(mayBePurged)
      .sort((a, b) => a.lostAt - b.lostAt)
      .filter(({ lostAt }, index) => index < excess || lostAt + settings.retentionMs <= now)
      .slice(0, maxPurgedPerEntry)
      .map(({ name }) => name);
  }

  private dueReceipts(now: number): string[] {
    const keys: string[] = [];
    for (const receipt of this.context.state.receipts.values()) {
      if (keys.length === maxPurgedPerEntry || receipt.at + minKeyLifeMs > now) break;
      keys.push(receiptKey(receipt));
    }
    return keys;
  }
}
