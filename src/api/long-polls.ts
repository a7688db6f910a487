import type { Controller } from '../actors/controller.js';
import type { Cancel, Clock } from '../ports/clock.js';
import { hasEnded } from '../protocol/job-states.js';
import type { Applied } from '../state/apply.js';
import { splitId } from '../state/job.js';
import type { Party, Turns } from './turns.js';

const maxLongPolls = 100_000;

/** The topic for waiting on any event. A job's id is the topic for waiting on that job's end. */
export const anyEvent = '*';

/** The topic that all the tasks of an array share. */
function tasksOf(job: number | string): string {
  return `${job}_*`;
}

/** Calls that wait for something to be applied. */
export class LongPolls {
  private readonly byTopic = new Map<string, Set<Cancel>>();
  /** The party that wakes long polls. No owner has an empty name, so it gets turns of its own. */
  private readonly waker: Party = { owner: '', connection: this };
  private count = 0;

  constructor(
    controller: Controller,
    private readonly clock: Clock,
    private readonly turns: Turns,
  ) {
    controller.onPublished((batch) => this.count > 0 && this.wake(batch));
  }

  get isFull(): boolean {
    return this.count >= maxLongPolls;
  }

  /** Calls `resume` once: when the topic comes up, after `waitMs`, or when the result is called. */
  hold(topic: string, waitMs: number, resume: () => void): Cancel {
    const { job, task } = splitId(topic);
    const groups = (task === undefined ? [topic] : [topic, tasksOf(job)]).map((name) => {
      const waiting = this.byTopic.get(name) ?? new Set();
      this.byTopic.set(name, waiting);
      return { name, waiting };
    });
    const release = (): void => {
      for (const { name, waiting } of groups) {
        if (!waiting.delete(release)) return;
        if (waiting.size === 0 && this.byTopic.get(name) === waiting) this.byTopic.delete(name);
      }
      this.count--;
      cancelTimeout();
      resume();
    };
    const cancelTimeout = this.clock.after(waitMs, release);
    for (const { waiting } of groups) waiting.add(release);
    this.count++;
    return release;
  }

  private wake(batch: readonly Applied[]): void {
    const events = batch.flatMap((applied) => applied.events);
    // A task that has no row ends with its array, and has no event of its own.
    const hasCancel = events.some(({ type }) => type === 'job.cancelled');
    if (events.length > 0) this.wakeTopic(anyEvent);
    for (const event of events) {
      if (!('state' in event && hasEnded(event.state))) continue;
      this.wakeTopic(event.id);
      if (hasCancel) this.wakeTopic(tasksOf(event.id));
    }
  }

  /** Calls that come while these are being woken wait for the next time. */
  private wakeTopic(topic: string): void {
    const waiting = this.byTopic.get(topic);
    if (!waiting) return;
    this.byTopic.delete(topic);
    const wakeSome = (): void => {
      for (const release of waiting) {
        release();
        if (!this.turns.isFree) return this.turns.takeNext(this.waker, wakeSome);
      }
    };
    this.turns.take(this.waker, wakeSome);
  }
}
