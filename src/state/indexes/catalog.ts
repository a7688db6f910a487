import { countBefore } from '../../protocol/array-range.js';
import { workersOf } from '../allocations.js';
import { isOver, type JobRecord, nameOf, queueOf } from '../job.js';
import type { ProgressRow } from '../rows.js';
import { IdSet, IdSets, type Sign } from './id-set.js';

/** Names share a set by their hash, since a set for each would cost more than its job. Readers check the name. */
const nameBuckets = 8192;
export const maxLastEnded = 1000;
const minuteMs = 60_000;

export type SortedIds = Pick<IdSet, 'after' | 'before'>;

const noIds = new IdSet();

function bucketOf(name: string): number {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = (Math.imul(hash, 31) + name.charCodeAt(at)) >>> 0;
  return hash % nameBuckets;
}

export function unionOf(sets: readonly SortedIds[]): SortedIds {
  const nearest = (pick: (...ids: number[]) => number, found: (number | undefined)[]): number | undefined => {
    const ids = found.filter((id) => id !== undefined);
    return ids.length > 0 ? pick(...ids) : undefined;
  };
  return {
    after: (id) =>
      nearest(
        Math.min,
        sets.map((set) => set.after(id)),
      ),
    before: (id) =>
      nearest(
        Math.max,
        sets.map((set) => set.before(id)),
      ),
  };
}

/**
 * Goes from `start` through the ids that are in all the sets, each set skipping to where the last one got. It also
 * yields the ids that it stops at in vain, so that a caller can bound its work and go on from there.
 */
export function* walk(
  sets: readonly SortedIds[],
  start: number,
  step: 1 | -1,
): Generator<[id: number, isInAll: boolean]> {
  for (let passed = start; ;) {
    let [id, isInAll] = [passed + step, true];
    for (const [position, set] of sets.entries()) {
      const next = step > 0 ? set.after(id - 1) : set.before(id + 1);
      if (next === undefined) return;
      if (next !== id && position > 0) isInAll = false;
      id = next;
    }
    passed = isInAll ? id : id - step;
    yield [passed, isInAll];
  }
}

/** Finds jobs by what users know of them. */
export class Catalog {
  readonly unfinished = new IdSet();
  /** The earliest first. */
  readonly lastEnded = new Set<number>();
  private readonly byOwner = new IdSets<string>();
  private readonly byQueue = new IdSets<string>();
  private readonly byName = new IdSets<number>();
  private readonly byWorker = new IdSets<string>();
  /** Each job that was the first to be submitted in a later minute than all before it. */
  private readonly milestones: { readonly minute: number; readonly id: number }[] = [];

  ofOwner(owner: string): SortedIds {
    return this.byOwner.get(owner) ?? noIds;
  }

  ofQueue(queue: string): SortedIds {
    return this.byQueue.get(queue) ?? noIds;
  }

  /** Those of this name, and a few others. */
  maybeNamed(name: string): SortedIds {
    return this.byName.get(bucketOf(name)) ?? noIds;
  }

  ranOn(worker: string): SortedIds {
    return this.byWorker.get(worker) ?? noIds;
  }

  /** No job with a lower id was submitted then or later. */
  firstSince(timeMs: number): number {
    const { milestones } = this;
    return milestones[countBefore(milestones, ({ minute }) => (minute + 1) * minuteMs > timeMs)]?.id ?? Infinity;
  }

  /** For a job as it was submitted. `oldest` is the least id on record. */
  countSubmission(job: JobRecord, sign: Sign, oldest: number): void {
    const { id, owner, at } = job.row;
    const { milestones } = this;
    const minute = Math.floor(at / minuteMs);
    this.byOwner.count(owner, id, sign);
    this.unfinished.count(id, sign);
    this.countUpdatable(job, sign);
    if (sign > 0 && minute > (milestones.at(-1)?.minute ?? -1)) milestones.push({ minute, id });
    while ((milestones[1]?.id ?? Infinity) <= oldest) milestones.shift();
  }

  follow(before: JobRecord, after: JobRecord): void {
    const [was, is] = [before.progress, after.progress];
    if (was.updates?.name !== is.updates?.name || was.updates?.queue !== is.updates?.queue) {
      this.countUpdatable(before, -1);
      this.countUpdatable(after, 1);
    }
    if (isOver(was) === isOver(is)) return;
    this.unfinished.count(after.row.id, isOver(is) ? -1 : 1);
    if (isOver(is)) this.noteEnded(after.row.id);
    else this.lastEnded.delete(after.row.id);
  }

  noteEnded(id: number): void {
    const { lastEnded } = this;
    lastEnded.delete(id);
    if (lastEnded.add(id).size > maxLastEnded) lastEnded.delete(lastEnded.values().next().value ?? id);
  }

  /** For the row of a job or a task, which is deleted only when the whole job is purged. */
  followAttempts(before: ProgressRow | undefined, after: ProgressRow | undefined): void {
    const known = after ? (before?.attempts.at(-1)?.number ?? 0) : 0;
    const { id = '', attempts = [] } = after ?? before ?? {};
    for (const attempt of attempts)
      if (attempt.number > known)
        for (const worker of workersOf(attempt)) this.byWorker.count(worker, parseInt(id), after ? 1 : -1);
  }

  private countUpdatable(job: JobRecord, sign: Sign): void {
    this.byQueue.count(queueOf(job), job.row.id, sign);
    this.byName.count(bucketOf(nameOf(job)), job.row.id, sign);
  }
}
