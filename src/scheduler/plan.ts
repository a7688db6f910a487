import type { Sliced } from '../protocol/sliced.js';
import type { AttemptKey } from '../protocol/worker-messages.js';
import type { Assignment } from '../state/entries.js';
import type { JobRecord } from '../state/job.js';
import { queueRoom, takesJobs } from '../state/room.js';
import type { State } from '../state/state.js';
import type { Obstacles } from '../state/waiting.js';
import { Bins } from './bins.js';
import { foresee } from './foresight.js';
import { JobOrder } from './job-order.js';

/** These two bound what applying a plan costs. Rows grow with the attempts that they list. */
const maxAssignmentsPerPass = 512;
const maxRowCharactersPerPass = 1024 * 1024;
/** How many blocked shapes a pass skips while it looks for jobs that fit around them. */
const maxBlockedShapes = 4096;

export interface Conditions extends Pick<Obstacles, 'unableToLaunch'> {
  readonly now: number;
  /** The workers that can be given orders. */
  readonly available: Iterable<string>;
  /** By worker, the attempts whose success is in the log already. */
  readonly succeeding?: ReadonlyMap<string, readonly AttemptKey[]>;
  /** Sets aside what starting this job adds to the state. False if the controllers cannot hold that. */
  claimSpace(job: JobRecord): boolean;
}

/**
 * What to start now. The first job that must wait has a worker reserved for it. The caller may pause at any yield and
 * let the state move on, since apply checks each assignment again.
 */
export function* plan(state: State, conditions: Conditions): Sliced<Assignment[]> {
  const { shapes, workers } = state.index;
  const { now, available, succeeding } = conditions;
  yield* shapes.unpark();
  if (shapes.queues.size === 0) return [];
  const loads = [...available]
    .flatMap((name) => workers.get(name) ?? [])
    .filter(takesJobs)
    .map((load) => foresee(state, load, succeeding?.get(load.row.name)));
  const bins = new Bins(loads, { now, steppedMs: state.steppedMs });
  if (bins.areFull) return [];

  const taken = new Map<string, number>();
  const takeRoomIn = (queue: string): unknown => taken.set(queue, (taken.get(queue) ?? 0) + 1);
  const order = new JobOrder(state, now - state.steppedMs);
  const assignments: Assignment[] = [];
  let [hasReserved, blocked, characters] = [false, 0, 0];
  while (
    !bins.areFull &&
    assignments.length < maxAssignmentsPerPass &&
    characters < maxRowCharactersPerPass &&
    blocked < maxBlockedShapes
  ) {
    yield;
    const head = order.next(({ queue }) => queueRoom(state, queue) > (taken.get(queue) ?? 0));
    if (!head) break;
    const { shape, unit } = head;
    const unable = conditions.unableToLaunch(unit.job.row.id);
    const isUnable = (worker: string): boolean => unable?.has(worker) === true;
    const another = unit.failedOn && bins.find(shape, (worker) => worker === unit.failedOn || isUnable(worker));
    const bin = another || bins.find(shape, isUnable);
    if (!conditions.claimSpace(unit.job)) {
      order.passOver(head);
      blocked++;
    } else if (bin) {
      const { name: worker, incarnation } = bin.load.row;
      assignments.push({ id: unit.id, attempt: unit.attempt, worker, incarnation });
      characters += unit.characters;
      bins.take(bin, shape);
      takeRoomIn(shape.queue);
      order.start(head);
    } else {
      if (!hasReserved && (hasReserved = yield* bins.reserve(shape, isUnable))) takeRoomIn(shape.queue);
      // The other jobs of its shape may be able to launch where this one cannot.
      if (unable) order.passOver(head);
      blocked++;
    }
  }
  return assignments;
}
