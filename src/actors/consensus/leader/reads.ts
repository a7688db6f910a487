import { refuse, type Refusal, type Reply } from '../../../protocol/result.js';
import type { ApplyPump } from '../apply-pump.js';
import type { CommitEngine } from '../commit-engine.js';
import type { Scope } from '../scope.js';

const maxWaitingReads = 16_384;

/**
 * Linearizable reads. A read sees all that had committed when it arrived, once a majority has answered a heartbeat
 * sent after that moment: no other leader can have committed more. Reads that arrive together share the heartbeat.
 */
export class Reads {
  /** The number that heartbeats carry and their answers echo. */
  round = 0;
  private waiting: { readonly round: number; readonly lsn: number; readonly reply: Reply }[] = [];

  constructor(
    private readonly scope: Scope,
    private readonly commits: CommitEngine,
    private readonly pump: ApplyPump,
    private readonly broadcast: () => void,
  ) {}

  get areWaiting(): boolean {
    return this.waiting.length > 0;
  }

  add(reply: Reply): void {
    if (this.waiting.length >= maxWaitingReads) {
      return reply(refuse('not_ready', `${maxWaitingReads} reads are waiting, which is the limit`));
    }
    const round = this.round + 1;
    if (this.waiting.at(-1)?.round !== round) {
      this.scope.clock.defer(() => {
        this.round = round;
        this.broadcast();
      });
    }
    this.waiting.push({ round, lsn: this.commits.committedLsn, reply });
  }

  confirm(round: number): void {
    const unconfirmed = this.waiting.findIndex((read) => read.round > round);
    const confirmed = this.waiting.splice(0, unconfirmed < 0 ? this.waiting.length : unconfirmed);
    for (const { lsn, reply } of confirmed) this.pump.whenApplied(lsn, reply);
  }

  refuseAll(refusal: Refusal): void {
    for (const { reply } of this.waiting.splice(0)) this.scope.answer(reply, refusal);
  }
}
