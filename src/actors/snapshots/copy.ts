import assert from 'node:assert/strict';
import type { SnapshotHeader } from '../../protocol/log-entry.js';
import { StateView } from '../../state/snapshot.js';
import { describeDivergence } from '../digest-audit.js';
import type { Replica } from '../replica.js';

/** The applied state as of one moment, read a chunk at a time while apply goes on. */
export class StateCopy {
  readonly header: SnapshotHeader;
  private readonly view: StateView;

  constructor(private readonly replica: Replica) {
    const { store, state } = replica;
    const configuration = store.configurationAt(state.appliedLsn);
    assert(configuration, 'a state to copy has no membership');
    this.view = new StateView(state);
    this.header = {
      ...store.log.positionAt(state.appliedLsn),
      membership: configuration.payload,
      witness: this.view.witness,
    };
  }

  next(): string | undefined {
    return this.view.next();
  }

  /** After the last chunk: whether the rows add up to the running digest. If they do not, the node is fenced. */
  verify(): boolean {
    const divergence = describeDivergence(this.view.recomputed(), this.view.witness);
    if (divergence !== undefined) this.replica.diverge(divergence);
    return divergence === undefined;
  }
}
