import type { Actor } from 'xstate';
import { applyPumpChart } from '../machines/apply-pump.js';
import { implement } from '../machines/implement.js';
import { messageOf } from '../protocol/errors.js';
import type { LogEntry } from '../protocol/log-entry.js';
import { refuse, succeed, type Reply } from '../protocol/result.js';
import type { Sliced } from '../protocol/sliced.js';
import { applyCommittedEntry, type Applied } from '../state/apply.js';
import { decodeEntry, type Entry } from '../state/entries.js';
import type { State } from '../state/state.js';
import type { Replica } from './replica.js';

const maxSliceMs = 8;
const maxSliceEntries = 2048;
const largeEntryCharacters = 256 * 1024;

const halted = refuse('fenced', 'this controller has stopped applying entries');

/** Feeds committed entries to the apply seam, live and in replay alike, and publishes what comes out. */
export class ApplyPump {
  private readonly actor: Actor<typeof applyPumpChart>;
  private waiters: { readonly lsn: number; readonly reply: Reply }[] = [];
  private decoding: { readonly lsn: number; readonly steps: Sliced<Entry>; entry?: Entry } | undefined;

  constructor(
    private readonly replica: Replica,
    public state: State,
  ) {
    let slices = 0;
    const logic = implement(applyPumpChart, {
      guards: { hasBacklog: () => this.state.appliedLsn < replica.commits.committedLsn },
      actions: {
        // Deferred, so that no continuation runs inside the handling of an acknowledgement.
        scheduleSlice: () => {
          const slice = slices;
          replica.ports.clock.defer(() => slice === slices && this.applySlice());
        },
        cancelSlice: () => void slices++,
        refuseWaiters: () => this.refuseWaiters(),
      },
    });
    this.actor = replica.supervisor.spawn(logic, 'applyPump', replica.fail).start();
  }

  wake(): void {
    this.actor.send({ type: 'committed' });
  }

  halt(): void {
    this.actor.send({ type: 'halt' });
  }

  replaceState(state: State): void {
    this.state = state;
    this.replica.events.reset(state);
    this.replica.commits.abandonReplies();
    this.actor.send({ type: 'stateReplaced' });
    this.releaseWaiters();
  }

  /** Callers bound how many wait. */
  whenApplied(lsn: number, reply: Reply): void {
    if (this.actor.getSnapshot().matches('halted')) this.replica.answer(reply, halted);
    else if (this.state.appliedLsn >= lsn) this.replica.answer(reply, succeed(undefined));
    else this.waiters.push({ lsn, reply });
  }

  private applySlice(): void {
    const { ports, store, commits, audit } = this.replica;
    const deadline = ports.clock.monotonic() + maxSliceMs;
    const lastLsn = Math.min(commits.committedLsn, this.state.appliedLsn + maxSliceEntries);
    const batch: Applied[] = [];
    for (let lsn = this.state.appliedLsn + 1; lsn <= lastLsn; lsn++) {
      const entry = store.log.entryAt(lsn);
      try {
        const isLarge = entry.kind === 'data' && entry.payload.length > largeEntryCharacters;
        const decoded = isLarge ? this.decodeAhead(entry, deadline) : undefined;
        if (isLarge && !decoded) break;
        batch.push(applyCommittedEntry(this.state, entry, decoded));
      } catch (error) {
        // The state may be half changed, so nobody is told of anything that would make them read it.
        return this.replica.diverge(`entry ${lsn} cannot be applied: ${messageOf(error)}`);
      }
      if (entry.kind === 'noop') audit.checkpoint(this.state);
      if (ports.clock.monotonic() > deadline) break;
    }
    this.actor.send({ type: 'sliceApplied' });
    this.publish(batch);
  }

  /** Undefined if the slice ends first. The next one goes on from there. */
  private decodeAhead({ lsn, payload }: LogEntry, deadline: number): Entry | undefined {
    if (this.decoding?.lsn !== lsn) this.decoding = { lsn, steps: decodeEntry(payload) };
    const { decoding } = this;
    while (this.replica.ports.clock.monotonic() <= deadline) {
      if (decoding.entry) {
        this.decoding = undefined;
        return decoding.entry;
      }
      const step = decoding.steps.next();
      if (step.done) decoding.entry = step.value;
    }
    return undefined;
  }

  private publish(batch: readonly Applied[]): void {
    const { events, commits, snapshots } = this.replica;
    for (const applied of batch) events.push(applied);
    for (const applied of batch) commits.deliver(applied);
    this.replica.notify(batch);
    this.releaseWaiters();
    snapshots.maybeTake();
  }

  private releaseWaiters(): void {
    const { waiters } = this;
    this.waiters = [];
    for (const { lsn, reply } of waiters) this.whenApplied(lsn, reply);
  }

  private refuseWaiters(): void {
    for (const { reply } of this.waiters.splice(0)) this.replica.answer(reply, halted);
    this.replica.commits.abandonReplies();
  }
}
