import type { Replica } from '../replica.js';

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
  private rank = 0;
  private unansweredBallots = 0;

  constructor(private readonly replica: Replica) {}

  beginHurry(lostLeader: string | undefined): void {
    const { store, ports, settings } = this.replica;
    const contenders = store.voters.filter((voter) => voter.name !== lostLeader);
    this.rank = Math.max(
      0,
      contenders.findIndex((voter) => this.replica.isSelf(voter)),
    );
    this.hurryUntil = ports.clock.monotonic() + settings.electionTimeoutMs;
  }

  /** A leader is known. */
  settle(): void {
    this.hurryUntil = -Infinity;
    this.unansweredBallots = 0;
  }

  stagger(): number {
    return this.rank * staggerMs;
  }

  /** A ballot takes a sync of the candidate's and one of the voter's, and must not be cut short by the next. */
  patience(): number {
    const { settings, store } = this.replica;
    return Math.max(settings.electionTimeoutMs, 4 * Math.min(store.wal.lastSyncMs, settings.diskStallMs));
  }

  jitter(): number {
    return this.isHurried() ? this.stagger() : this.replica.ports.random.fraction() * this.patience();
  }

  preVoteTimeout(): number {
    return this.isHurried()
      ? hurriedRoundMs + this.stagger()
      : this.replica.settings.electionTimeoutMs / 2 + this.jitter();
  }

  /** Longer each time, since `patience` knows only our own disk and a voter's may be far slower. */
  ballotTimeout(): number {
    const { heartbeatMs, electionTimeoutMs } = this.replica.settings;
    if (this.isHurried()) return heartbeatMs;
    return Math.max(this.patience(), electionTimeoutMs * Math.min(++this.unansweredBallots, maxBallotStretch));
  }

  private isHurried(): boolean {
    return this.replica.ports.clock.monotonic() < this.hurryUntil;
  }
}
