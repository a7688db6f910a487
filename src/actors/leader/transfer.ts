import type { Member } from '../../raft/membership.js';
import type { Fact } from '../../state/entries.js';
import type { Replica } from '../replica.js';
import type { Standbys } from './standbys.js';

/** A leader's side of a transfer: it appends nothing more, and tells the target when to stand. */
export class Transfer {
  /** Appending would let other logs overtake the target's. Bounded by what workers and the scheduler keep in flight. */
  readonly heldFacts: [Fact, (() => void)?, number?][] = [];
  private isOrdered = false;

  /** The target must answer `round` first: an order left waiting for a frozen member would disrupt it later. */
  constructor(
    private readonly replica: Replica,
    private readonly target: Member,
    private readonly round: number,
  ) {}

  /** Once everything has committed, so that a planned change of leader leaves no request in doubt. */
  maybeOrderTakeOver(standbys: Standbys): void {
    const { store, commits } = this.replica;
    const standby = standbys.of(this.target);
    if (this.isOrdered || !standby || standby.confirmedRound < this.round) return;
    if (Math.min(standby.progress.ackedLsn, commits.committedLsn) < store.log.lastLsn) return;
    this.isOrdered = true;
    standby.peer?.send({ type: 'takeOver', term: store.term });
  }
}
