import type { Controller } from '../actors/contract.js';
import type { Cancel, Clock } from '../ports/clock.js';
import { hasEnded } from '../protocol/job-states.js';
import type { Applied } from '../state/apply.js';
import { splitId } from '../state/job.js';

const maxLongPolls = 100_000;

/** A job's id, to wait for its end, or this, to wait for any event. */
export const anyEvent = '*';

/** Calls that wait for something to be applied. */
export class LongPolls {
  private readonly byTopic = new Map<string, Set<Cancel>>();
  private count = 0;

  constructor(
    controller: Controller,
    private readonly clock: Clock,
  ) {
    controller.onApplied((batch) => this.count > 0 && this.wake(batch));
  }

  get isFull(): boolean {
    return this.count >= maxLongPolls;
  }

  /** Calls `resume` once: when the topic comes up, after `waitMs`, or when the result is called. */
  hold(topic: string, waitMs: number, resume: () => void): Cancel {
    const waiting = this.byTopic.get(topic) ?? new Set();
    const release = (): void => {
      if (!waiting.delete(release)) return;
      if (waiting.size === 0) this.byTopic.delete(topic);
      this.count--;
      cancelTimeout();
      resume();
    };
    const cancelTimeout = this.clock.after(waitMs, release);
    this.byTopic.set(topic, waiting.add(release));
    this.count++;
    return release;
  }

  private wake(batch: readonly Applied[]): void {
    const topics = new Set<string>();
    for (const { events } of batch) {
      for (const event of events) {
        topics.add(anyEvent);
        if ('state' in event && hasEnded(event.state)) topics.add(event.id);
      }
    }
    // A task that has no row ends with its array, and has no event of its own.
    const hasCancel = batch.some(({ events }) => events.some(({ type }) => type === 'job.cancelled'));
    if (hasCancel)
      for (const topic of this.byTopic.keys()) if (topics.has(String(splitId(topic).job))) topics.add(topic);
    for (const topic of topics) for (const release of [...(this.byTopic.get(topic) ?? [])]) release();
  }
}
