import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';

const staggerMs = 25;
/** Long enough for a round trip on a local network. */
const hurriedRoundMs = 10;
const maxBallotStretch = 8;

/**
 * How long each wait before an election lasts. For one election timeout after a leader's socket closes the node is in
 * a hurry: waits are short, and differ by member order so that candidates do not collide.
 */
export class ElectionTiming {
  private hurryUntil = -Infinity;
  private place = 0;
  private unansweredBallots = 0;

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
  ) {}

  beginHurry(lostLeader: string | undefined): void {
    const { scope, store } = this;
    const contenders = store.voters.filter((voter) => voter.name !== lostLeader);
    this.place = Math.max(
      0,
      contenders.findIndex((voter) => this.store.isSelf(voter)),
    );
    this.hurryUntil = scope.clock.monotonic() + scope.settings.electionTimeoutMs;
  }

  /** A leader is known. */
  settle(): void {
    this.hurryUntil = -Infinity;
    this.unansweredBallots = 0;
  }

  stagger(): number {
    return this.place * staggerMs;
  }

  /**
   * How long a voter waits to hear from the winner. A ballot takes two syncs, so the wait grows on a slow disk, where a
   * new ballot would otherwise interrupt the last.
   */
  patience(): number {
    const { scope, store } = this;
    return Math.max(scope.settings.electionTimeoutMs, 4 * Math.min(store.wal.lastSyncMs, scope.settings.diskStallMs));
  }

  jitter(): number {
    return this.isHurried() ? this.stagger() : this.scope.random.fraction() * this.patience();
  }

  preVoteTimeout(): number {
    return this.isHurried()
      ? hurriedRoundMs + this.stagger()
      : this.scope.settings.electionTimeoutMs / 2 + this.jitter();
  }

  /** Grows with each failed ballot, since `patience` knows only our own disk and a voter's may be far slower. */
  ballotTimeout(): number {
    const { heartbeatMs, electionTimeoutMs } = this.scope.settings;
    if (this.isHurried()) return heartbeatMs;
    return Math.max(this.patience(), electionTimeoutMs * Math.min(++this.unansweredBallots, maxBallotStretch));
  }

  private isHurried(): boolean {
    return this.scope.clock.monotonic() < this.hurryUntil;
  }
}
