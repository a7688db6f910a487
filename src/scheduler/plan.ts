import type { Sliced } from '../protocol/sliced.js';
import type { Assignment } from '../state/entries.js';
import type { JobRecord } from '../state/job.js';
import { queueRoom, takesJobs } from '../state/room.js';
import type { State } from '../state/state.js';
import type { Obstacles } from '../state/waiting.js';
import { Line } from './line.js';
import { Offers } from './offer.js';

/** These two bound what applying a plan costs. Rows grow with the attempts that they list. */
const maxAssignmentsPerPass = 512;
const maxRowCharactersPerPass = 1024 * 1024;
/** How many kinds of job that must wait a pass looks past, for ones to fit around them. */
const maxBlockedLanes = 4096;

export interface Conditions extends Pick<Obstacles, 'unableToLaunch'> {
  readonly now: number;
  /** The workers that can be given orders. */
  readonly available: Iterable<string>;
  /** Sets aside what starting this job adds to the state. False if the controllers cannot hold that. */
  claimSpace(job: JobRecord): boolean;
}

/**
 * What to start now. The first job that must wait has a worker reserved for it. The caller may pause at any yield and
 * let the state move on, since apply checks each assignment again.
 */
export function* plan(state: State, conditions: Conditions): Sliced<Assignment[]> {
  const { lanes, workers } = state.index;
  const { now, available } = conditions;
  yield* lanes.unpark();
  if (lanes.queues.size === 0) return [];
  const loads = [...available].flatMap((name) => workers.get(name) ?? []).filter(takesJobs);
  const offers = new Offers(loads, { now, steppedMs: state.steppedMs });
  if (offers.areFull) return [];

  const taken = new Map<string, number>();
  const takeRoomIn = (queue: string): unknown => taken.set(queue, (taken.get(queue) ?? 0) + 1);
  const line = new Line(state, now - state.steppedMs);
  const assignments: Assignment[] = [];
  let [hasReserved, blocked, characters] = [false, 0, 0];
  while (
    !offers.areFull &&
    assignments.length < maxAssignmentsPerPass &&
    characters < maxRowCharactersPerPass &&
    blocked < maxBlockedLanes
  ) {
    yield;
    const head = line.next(({ queue }) => queueRoom(state, queue) > (taken.get(queue) ?? 0));
    if (!head) break;
    const { lane, unit } = head;
    const unable = conditions.unableToLaunch(unit.job.row.id);
    const isUnable = (worker: string): boolean => unable?.has(worker) === true;
    const another = unit.failedOn && offers.find(lane, (worker) => worker === unit.failedOn || isUnable(worker));
    const offer = another || offers.find(lane, isUnable);
    if (!conditions.claimSpace(unit.job)) {
      line.passOver(head);
      blocked++;
    } else if (offer) {
      const { name: worker, incarnation } = offer.load.row;
      assignments.push({ id: unit.id, attempt: unit.attempt, worker, incarnation });
      characters += unit.characters;
      offers.take(offer, lane);
      takeRoomIn(lane.queue);
      line.start(head);
    } else {
      if (!hasReserved && (hasReserved = yield* offers.reserve(lane, isUnable))) takeRoomIn(lane.queue);
      blocked++;
    }
  }
  return assignments;
}
