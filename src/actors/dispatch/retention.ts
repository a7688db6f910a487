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
  if (command.type !== 'jobSubmit') return undefined;
  const { maxJobs } = settings;
  const { afterOk, afterFail, afterAny } = command.spec;
  const isFull = state.recordCount + store.log.lastLsn - state.appliedLsn >= maxJobs;
  const isTangled = (afterOk ?? afterFail ?? afterAny) && state.dependencies.size >= maxJobs;
  if ((!isFull && !isTangled) || findRepeat(state, command)) return undefined;
  const what = isFull ? 'job records' : 'unmet dependencies';
  return refuse('too_many_requests', `the cluster holds ${maxJobs} ${what}, the most that --max-jobs allows`);
}

/** Purges through the log, oldest first, one entry at a time. */
export class Retention {
  private isPurging = false;

  constructor(private readonly context: DispatchContext) {}

  maybePurge(): void {
    if (this.isPurging || this.context.state.chores.size > 0) return;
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
    let excess = state.recordCount - Math.floor(settings.maxJobs * crowdedShare);
    const ids: number[] = [];
    for (const [id, endedAt] of state.index.ended) {
      if (ids.length === maxPurgedPerEntry || (excess <= 0 && endedAt + settings.retentionMs > now)) break;
      ids.push(id);
      excess -= 1 + state.index.tasks.sizeOf(id);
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
