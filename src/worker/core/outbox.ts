import type { Clock } from '../../ports/clock.js';
import { maxFactsPerReport, type WorkerFact } from '../../protocol/worker-messages.js';
import { attemptName } from './runner.js';

function slotOf(fact: WorkerFact): string {
  return `${attemptName(fact)} ${fact.type}`;
}

/**
 * The facts that no leader has applied yet, in order. A newer usage replaces an older one, so however long an outage
 * lasts there are at most three facts for each attempt on record.
 */
export class Outbox {
  private readonly facts = new Map<string, WorkerFact>();
  private inFlight: WorkerFact[] = [];
  private report: ((facts: WorkerFact[]) => void) | undefined;
  private isScheduled = false;

  constructor(private readonly clock: Clock) {}

  add(fact: WorkerFact): void {
    this.facts.set(slotOf(fact), fact);
    this.scheduleReport();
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
    this.scheduleReport();
    return applied;
  }

  /** Deferred, so that the facts of one turn share a report. */
  private scheduleReport(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.clock.defer(() => {
      this.isScheduled = false;
      if (!this.report || this.inFlight.length > 0 || this.facts.size === 0) return;
      for (const fact of this.facts.values()) {
        if (this.inFlight.push(fact) === maxFactsPerReport) break;
      }
      this.report(this.inFlight);
    });
  }
}
