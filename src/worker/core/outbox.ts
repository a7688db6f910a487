import type { Cancel, Clock } from '../../ports/clock.js';
import { maxFactsPerReport, type AttemptKey, type WorkerFact } from '../../protocol/worker-messages.js';
import { attemptName } from './runner.js';

/** Each report costs the cluster a commit, so facts wait up to this long for those of jobs that were just launched. */
const gatherMs = 25;

function slotOf(fact: WorkerFact): string {
  return `${attemptName(fact)} ${fact.type}`;
}

/**
 * The facts that no leader has applied yet, in order. A newer usage replaces an older one, so however long an outage
 * lasts there are at most three facts for each attempt on record.
 */
export class Outbox {
  private readonly facts = new Map<string, WorkerFact>();
  /** The attempts that were launched since the last report, and have no fact yet. A tiny job's start comes with its end. */
  private readonly expected = new Set<string>();
  private inFlight: WorkerFact[] = [];
  private report: ((facts: WorkerFact[]) => void) | undefined;
  private isScheduled = false;
  private cancelWait: Cancel | undefined;

  constructor(private readonly clock: Clock) {}

  /** An attempt has been launched, and may be a tiny one. */
  expect(key: AttemptKey): void {
    this.expected.add(attemptName(key));
  }

  add(fact: WorkerFact): void {
    this.expected.delete(attemptName(fact));
    this.facts.set(slotOf(fact), fact);
    this.gather();
  }

  /** Starts again from the oldest fact, with a new leader. */
  open(report: (facts: WorkerFact[]) => void): void {
    this.report = report;
    this.scheduleReport();
  }

  close(): void {
    this.report = undefined;
    this.inFlight = [];
  }

  /** The report in flight has been applied. Returns its facts. */
  settle(): WorkerFact[] {
    const applied = this.inFlight;
    this.inFlight = [];
    for (const fact of applied) {
      if (this.facts.get(slotOf(fact)) === fact) this.facts.delete(slotOf(fact));
    }
    this.gather();
    return applied;
  }

  private gather(): void {
    if (this.expected.size === 0) this.scheduleReport();
    else if (this.facts.size > 0) this.cancelWait ??= this.clock.after(gatherMs, () => this.scheduleReport());
  }

  /** Deferred, so that the facts of one turn share a report. */
  private scheduleReport(): void {
    this.cancelWait?.();
    this.cancelWait = undefined;
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.clock.defer(() => {
      this.isScheduled = false;
      if (!this.report || this.inFlight.length > 0 || this.facts.size === 0) return;
      for (const fact of this.facts.values()) {
        if (this.inFlight.push(fact) === maxFactsPerReport) break;
      }
      this.expected.clear();
      this.report(this.inFlight);
    });
  }
}
