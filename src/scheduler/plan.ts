import type { Assignment } from '../state/entries.js';
import type { Lane } from '../state/indexes/lanes.js';
import { queueRoom, takesJobs } from '../state/room.js';
import type { State } from '../state/state.js';
import { Offer } from './offer.js';
import { unitsOf, type Unit } from './units.js';

const maxAssignmentsPerPass = 512;
/** What a start is charged at once, for each CPU, so that owners who are level take turns within a pass. */
const startChargeMs = 1000;

/** A lane, and how far this pass has come in it. */
interface Head {
  readonly lane: Lane;
  readonly queuePriority: number;
  job: number;
  units?: Generator<Unit, undefined>;
  unit?: Unit;
}

/**
 * What to start now on the workers that are `available`: by the priority of the queue, then that of the job, then the
 * owner who has had least lately, then age. The first job that must wait for room has a worker reserved for it.
 */
export function plan(state: State, available: Iterable<string>, now: number): Assignment[] {
  const { lanes, workers, queues, recentUse } = state.index;
  if (lanes.open.size === 0) return [];
  const loads = [...available].flatMap((name) => workers.get(name) ?? []).filter(takesJobs);
  // Workers with GPUs are filled last.
  const offers = loads
    .sort((a, b) => (a.row.capacity.gpus ?? 0) - (b.row.capacity.gpus ?? 0))
    .map((load) => new Offer(load, now));
  let open = offers.filter((offer) => offer.hasFreeCpu);
  if (open.length === 0) return [];

  const rooms = new Map([...queues.keys()].map((name) => [name, queueRoom(state, name)]));
  const uses = new Map<string, number>();
  const heads: Head[] = [];
  for (const lane of lanes.open.values()) {
    if (!uses.has(lane.owner)) uses.set(lane.owner, recentUse.cpuMsOf(lane.owner, now));
    heads.push({ lane, queuePriority: queues.get(lane.queue)?.row.priority ?? 0, job: lane.ids.after(0) ?? 0 });
  }
  const useOf = ({ lane }: Head): number => uses.get(lane.owner) ?? 0;
  const firstLast = (a: Head, b: Head): number =>
    a.queuePriority - b.queuePriority || a.lane.priority - b.lane.priority || useOf(b) - useOf(a) || b.job - a.job;
  heads.sort(firstLast);

  const assignments: Assignment[] = [];
  let hasReserved = false;
  for (
    let head = heads.pop();
    head && open.length > 0 && assignments.length < maxAssignmentsPerPass;
    head = heads.pop()
  ) {
    const { lane } = head;
    const room = rooms.get(lane.queue) ?? 0;
    if (room < 1) continue;
    const offer = open.find((candidate) => candidate.take(lane));
    if (!offer) {
      hasReserved ||= reserve(offers, lane);
      continue;
    }
    head.units ??= unitsOf(state, lane);
    const unit = head.unit ?? head.units.next().value;
    if (!unit) continue;
    const { name: worker, incarnation } = offer.load.row;
    assignments.push({ id: unit.id, attempt: unit.attempt, worker, incarnation });
    rooms.set(lane.queue, room - 1);
    uses.set(lane.owner, useOf(head) + startChargeMs * (lane.need.get('cpus') ?? 1));
    if (!offer.hasFreeCpu) open = open.filter((other) => other !== offer);
    head.unit = head.units.next().value;
    if (head.unit) heads.push(Object.assign(head, { job: head.unit.job }));
    heads.sort(firstLast);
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
