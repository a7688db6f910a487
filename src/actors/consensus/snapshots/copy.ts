import assert from 'node:assert/strict';
import { describeDivergence, type SnapshotHeader } from '../../../protocol/log-entry.js';
import type { ApplyPump } from '../apply-pump.js';
import type { StateReader } from '../contract.js';
import type { LogStore } from '../log-store.js';
import type { Scope } from '../scope.js';

/** The applied state as of one moment, read a chunk at a time while apply goes on. */
export class StateCopy {
  readonly header: SnapshotHeader;
  private readonly view: StateReader;

  constructor(
    private readonly scope: Scope,
    store: LogStore,
    { machine, state }: ApplyPump,
  ) {
    const configuration = store.configurationAt(state.appliedLsn);
    assert(configuration, 'a state to copy has no membership');
    this.view = machine.snapshot(state);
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
    if (divergence !== undefined) this.scope.diverge(divergence);
    return divergence === undefined;
  }
}
