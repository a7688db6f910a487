import type { Assignment } from '../state/entries.js';
import type { Lane } from '../state/indexes/lanes.js';
import { queueRoom, takesJobs } from '../state/room.js';
import type { State } from '../state/state.js';
import { Line } from './line.js';
import { Offer } from './offer.js';

const maxAssignmentsPerPass = 512;
/** How many kinds of job that must wait a pass looks past, for ones to fit around them. */
const maxBlockedLanes = 4096;

/** What to start now on the workers that are `available`. The first job that must wait has a worker reserved for it. */
export function plan(state: State, available: Iterable<string>, now: number): Assignment[] {
  const { lanes, workers, queues } = state.index;
  if (lanes.queues.size === 0) return [];
  const loads = [...available].flatMap((name) => workers.get(name) ?? []).filter(takesJobs);
  // Workers with GPUs are filled last.
  const offers = loads
    .sort((a, b) => (a.row.capacity.gpus ?? 0) - (b.row.capacity.gpus ?? 0))
    .map((load) => new Offer(load, now));
  let open = offers.filter((offer) => offer.hasFreeCpu);
  if (open.length === 0) return [];

  const rooms = new Map([...queues.keys()].map((name) => [name, queueRoom(state, name)]));
  const roomOf = ({ queue }: Lane): number => rooms.get(queue) ?? 0;
  const line = new Line(state, now);
  const assignments: Assignment[] = [];
  let hasReserved = false;
  for (let blocked = 0; open.length > 0 && assignments.length < maxAssignmentsPerPass && blocked < maxBlockedLanes;) {
    const head = line.next((lane) => roomOf(lane) > 0);
    if (!head) break;
    const { lane } = head;
    const offer = open.find((candidate) => candidate.take(lane));
    const unit = offer && line.start(head);
    if (!offer || !unit) {
      if (!hasReserved && reserve(offers, lane)) {
        hasReserved = true;
        rooms.set(lane.queue, roomOf(lane) - 1);
      }
      blocked++;
      continue;
    }
    const { name: worker, incarnation } = offer.load.row;
    assignments.push({ id: unit.id, attempt: unit.attempt, worker, incarnation });
    rooms.set(lane.queue, roomOf(lane) - 1);
    if (!offer.hasFreeCpu) open = open.filter((other) => other !== offer);
  }
  return assignments;
}

/** On the worker where the job could start soonest. False if it fits on none of them. */
function reserve(offers: readonly Offer[], { need }: Lane): boolean {
  const quotes = offers.flatMap((offer) => {
    const reservation = offer.quote(need);
    return reservation ? { offer, reservation } : [];
  });
  const [best] = quotes.sort(
    ({ reservation: a }, { reservation: b }) => a.startsAt - b.startsAt || a.waitsFor - b.waitsFor,
  );
  if (best) best.offer.reservation = best.reservation;
  return best !== undefined;
}
