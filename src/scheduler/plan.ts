import type { Assignment } from '../state/entries.js';
import { attemptNumber } from '../state/job.js';
import { freeCpus, queueRoom } from '../state/room.js';
import type { State } from '../state/state.js';

const maxAssignmentsPerPass = 512;

/** Starts what fits on the workers that are `available`: by queue priority, and then first come, first served. */
export function plan(state: State, available: Iterable<string>): Assignment[] {
  const offers = [...available]
    .flatMap((name) => state.index.workers.get(name) ?? [])
    .map((load) => ({ row: load.row, cpus: freeCpus(load) }))
    .filter(({ cpus }) => cpus > 0);
  if (offers.length === 0) return [];
  const rooms = new Map([...state.index.queues.keys()].map((name) => [name, queueRoom(state, name)]));
  const heads = [...state.index.lanes.values()].map((lane) => ({
    lane,
    id: lane.ids.after(0) ?? 0,
    priority: state.index.queues.get(lane.queue)?.row.priority ?? 0,
  }));

  const assignments: Assignment[] = [];
  while (assignments.length < maxAssignmentsPerPass) {
    const head = heads.sort((a, b) => a.priority - b.priority || b.id - a.id).pop();
    if (!head) break;
    const { lane, id } = head;
    const room = rooms.get(lane.queue) ?? 0;
    const offer = offers.find(({ cpus }) => cpus >= lane.cpus);
    const job = state.job(String(id));
    if (room < 1 || !offer || !job) continue;
    rooms.set(lane.queue, room - 1);
    offer.cpus -= lane.cpus;
    assignments.push({
      id: job.progress.id,
      attempt: attemptNumber(job.progress),
      worker: offer.row.name,
      incarnation: offer.row.incarnation,
    });
    const next = lane.ids.after(id);
    if (next !== undefined) heads.push({ ...head, id: next });
  }
  return assignments;
}
