import type { Actor } from 'xstate';
import { applyPumpChart } from '../../machines/apply-pump.js';
import { implement } from '../../machines/implement.js';
import { messageOf } from '../../protocol/errors.js';
import type { LogEntry, Witness } from '../../protocol/log-entry.js';
import { refuse, succeed, type Reply } from '../../protocol/result.js';
import type { Sliced } from '../../protocol/sliced.js';
import type { Supervisor } from '../supervision/supervisor.js';
import type { CommitEngine } from './commit-engine.js';
import type { AppliedEntry, ReplicatedState, StateMachine } from './contract.js';
import type { LogStore } from './log-store.js';
import type { Scope } from './scope.js';

const maxSliceMs = 8;
const maxSliceEntries = 2048;
const largeEntryCharacters = 256 * 1024;

const halted = refuse('fenced', 'this controller has stopped applying entries');

export interface PumpListener {
  /** The state is just as a no-op left it. More entries may be applied before this slice ends. */
  onNoop(): void;
  onSlice(batch: readonly AppliedEntry[]): void;
}

/** Holds the state, and feeds it the committed entries, live and in replay alike. */
export class ApplyPump {
  /** The state has been verified and is not fenced. Only then is it witnessed, copied or shown. */
  isTrusted = false;
  private readonly actor: Actor<typeof applyPumpChart>;
  private waiters: { readonly lsn: number; readonly reply: Reply }[] = [];
  private decoding: { readonly lsn: number; readonly steps: Sliced<unknown>; result?: unknown } | undefined;
  private digesting: Sliced<void> | undefined;
  private lastWitness: Witness | undefined;

  constructor(
    private readonly scope: Scope,
    supervisor: Supervisor,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    readonly machine: StateMachine,
    public state: ReplicatedState,
    private readonly listener: PumpListener,
  ) {
    let slices = 0;
    const logic = implement(applyPumpChart, {
      guards: { hasBacklog: () => this.state.appliedLsn < commits.committedLsn || this.isDigesting },
      actions: {
        // Deferred, so that no reply or listener runs inside the handling of an acknowledgement.
        scheduleSlice: () => {
          const slice = slices;
          scope.clock.defer(() => slice === slices && this.applySlice());
        },
        cancelSlice: () => void slices++,
        refuseWaiters: () => this.refuseWaiters(),
      },
    });
    this.actor = supervisor.spawn(logic, 'applyPump', scope.fail).start();
  }

  /** The last entry left a long row to hash. No other is applied until that is done. */
  get isDigesting(): boolean {
    return this.digesting !== undefined;
  }

  /**
   * Cached, since every WAL frame carries the witness and it changes only when an entry is applied. While `isDigesting`
   * it may be that of an earlier LSN.
   */
  get witness(): Witness {
    if (!this.lastWitness || (this.lastWitness.lsn !== this.state.appliedLsn && !this.isDigesting))
      this.lastWitness = this.machine.digest(this.state);
    return this.lastWitness;
  }

  wake(): void {
    this.actor.send({ type: 'committed' });
  }

  halt(): void {
    this.actor.send({ type: 'halt' });
  }

  replaceState(state: ReplicatedState): void {
    [this.state, this.lastWitness, this.digesting] = [state, undefined, undefined];
    this.commits.abandonReplies();
    this.actor.send({ type: 'stateReplaced' });
    this.releaseWaiters();
  }

  /** Replies once `lsn` has been applied. The list of waiters has no limit, so callers must set their own. */
  whenApplied(lsn: number, reply: Reply): void {
    if (this.actor.getSnapshot().matches('halted')) this.scope.answer(reply, halted);
    else if (this.state.appliedLsn >= lsn) this.scope.answer(reply, succeed(undefined));
    else this.waiters.push({ lsn, reply });
  }

  private applySlice(): void {
    const { scope, store, commits, machine, state } = this;
    const deadline = scope.clock.monotonic() + maxSliceMs;
    const lastLsn = Math.min(commits.committedLsn, state.appliedLsn + maxSliceEntries);
    const batch: AppliedEntry[] = [];
    while (this.digesting && scope.clock.monotonic() <= deadline)
      if (this.digesting.next().done) this.digesting = undefined;
    for (let lsn = state.appliedLsn + 1; lsn <= lastLsn && !this.digesting; lsn++) {
      const entry = store.log.entryAt(lsn);
      try {
        const isLarge = entry.kind === 'data' && entry.payload.length > largeEntryCharacters;
        const decoded = isLarge ? this.decodeAhead(entry, deadline) : undefined;
        if (isLarge && decoded === undefined) break;
        batch.push(machine.apply(state, entry, decoded));
      } catch (error) {
        // The state may be half changed, so nobody is told of anything that would make them read it.
        return scope.diverge(`entry ${lsn} cannot be applied: ${messageOf(error)}`);
      }
      this.digesting = machine.prepareDigest?.(state);
      if (entry.kind === 'noop') this.listener.onNoop();
      if (scope.clock.monotonic() > deadline) break;
    }
    this.actor.send({ type: 'sliceApplied' });
    this.listener.onSlice(batch);
    this.releaseWaiters();
  }

  /** Decodes a large entry until `deadline`. Returns undefined if it is unfinished, and the next slice resumes it. */
  private decodeAhead({ lsn, payload }: LogEntry, deadline: number): unknown {
    if (this.decoding?.lsn !== lsn) this.decoding = { lsn, steps: this.machine.decode(payload) };
    const { decoding } = this;
    while (this.scope.clock.monotonic() <= deadline) {
      if (decoding.result !== undefined) {
        this.decoding = undefined;
        return decoding.result;
      }
      decoding.result = decoding.steps.next().value;
    }
    return undefined;
  }

  private releaseWaiters(): void {
    const { waiters } = this;
    this.waiters = [];
    for (const { lsn, reply } of waiters) this.whenApplied(lsn, reply);
  }

  private refuseWaiters(): void {
    for (const { reply } of this.waiters.splice(0)) this.scope.answer(reply, halted);
    this.commits.abandonReplies();
  }
}
