import { refuse, type Refusal } from '../../protocol/result.js';
import { findRepeat } from '../../state/apply/keys.js';
import { minKeyLifeMs } from '../../state/apply/purge.js';
import type { Command } from '../../state/entries.js';
import { receiptKey } from '../../state/state.js';
import type { DispatchContext } from '../contract.js';
import type { Replica } from '../replica.js';

const maxPurgedPerEntry = 500;
/** Above this share of `--max-jobs`, finished jobs go whatever their age. */
const crowdedShare = 0.9;

/** Checked before the append, since members may be given different limits. Every command in flight might be a submit. */
export function objectionToSubmit({ state, settings, store }: Replica, command: Command): Refusal | undefined {
  const { maxJobs } = settings;
  if (command.type !== 'jobSubmit' || state.jobs.size + store.log.lastLsn - state.appliedLsn < maxJobs)
    return undefined;
  if (findRepeat(state, command)) return undefined;
  return refuse('too_many_requests', `the cluster holds ${maxJobs} job records, the most that --max-jobs allows`);
}

/** Purges through the log, oldest first, one entry at a time. */
export class Retention {
  private isPurging = false;

  constructor(private readonly context: DispatchContext) {}

  maybePurge(): void {
    if (this.isPurging) return;
    const now = this.context.clock.now();
    const [jobs, receipts] = [this.dueJobs(now), this.dueReceipts(now)];
    if (jobs.length + receipts.length === 0) return;
    this.isPurging = true;
    this.context.propose({ type: 'purge', jobs, receipts }, () => {
      this.isPurging = false;
      this.maybePurge();
    });
  }

  private dueJobs(now: number): number[] {
    const { state, settings } = this.context;
    const excess = state.jobs.size - Math.floor(settings.maxJobs * crowdedShare);
    const ids: number[] = [];
    for (const [id, endedAt] of state.index.ended) {
      if (ids.length === maxPurgedPerEntry || (ids.length >= excess && endedAt + settings.retentionMs > now)) break;
      ids.push(id);
    }
    return ids;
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
