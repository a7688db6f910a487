import type { AttemptKey } from '../../protocol/worker-messages.js';
import { fits } from '../amounts.js';
import { type Demand, demandNow, resizeIn } from '../demand.js';
import type { Assignment, Plan, Preemption } from '../entries.js';
import type { WorkerLoad } from '../indexes/loads.js';
import { attemptNumber, isReady, type JobRecord, settingsOf, updatesOf } from '../job.js';
import { Quotas } from '../quotas.js';
import { admits, hasRoomFor, mayPreempt, needOn, roomOnceGone, shareOn, takesJobs } from '../room.js';
import type { Attempt, Share } from '../rows.js';
import type { State } from '../state.js';
import type { Change } from './change.js';
import { stopAttempt } from './stops.js';

// The scheduler decided on an older state, so every part of a plan is checked again.

/** Manual retries have no limit, so the oldest attempts drop out of the record. */
const maxRecordedAttempts = 128;

interface Placement {
  readonly job: JobRecord;
  readonly demand: Demand;
  readonly loads: readonly WorkerLoad[];
}

export function carryOut(change: Change, { assignments, preemptions }: Plan): void {
  const quotas = new Quotas(change.state.index);
  for (const assignment of assignments) assign(change, quotas, assignment);
  for (const preemption of preemptions ?? []) preempt(change, quotas, preemption);
}

/** Undefined unless this attempt may start on just these workers, given room. */
function placementOf(
  state: State,
  quotas: Quotas,
  { id, attempt }: AttemptKey,
  workers: readonly string[],
): Placement | undefined {
  const job = state.job(id);
  if (!job || attemptNumber(job.progress) !== attempt || !isReady(job)) return undefined;
  const demand = demandNow(job);
  const loads = [...new Set(workers)].map((name) => state.index.workers.get(name)).filter((load) => load !== undefined);
  const areFit =
    loads.length === demand.nodes && loads.every((load) => takesJobs(load) && admits(state.index, load, demand));
  return areFit && quotas.allows(demand, loads) ? { job, demand, loads } : undefined;
}

/** On all its workers, or on none. */
function assign(change: Change, quotas: Quotas, assignment: Assignment): void {
  const { state, at } = change;
  const identities = [assignment, ...(assignment.others ?? [])];
  const placement = placementOf(
    state,
    quotas,
    assignment,
    identities.map(({ worker }) => worker),
  );
  if (!placement) return;
  const { job, demand, loads } = placement;
  const isFree = (load: WorkerLoad, rank: number): boolean =>
    load.row.incarnation === identities[rank]?.incarnation && hasRoomFor(demand, load, assignment.id);
  if (!loads.every(isFree)) return;
  const shares = loads.map((load) => shareOn(load, demand));
  const usage = { cpuMs: 0, maxRssBytes: 0 };
  const [resize, { steppedMs }] = [resizeIn(updatesOf(job)), state];
  const attempt: Attempt = {
    number: assignment.attempt,
    ...(shares[0] as Share),
    timeLimitMs: settingsOf(job).timeLimitMs,
    assignedAt: at,
    ...(steppedMs !== 0 && { steppedMs }),
    startedAt: null,
    usage,
    end: null,
    ...(resize && { resize }),
    ...(shares.length > 1 && { allocations: shares.map((share) => ({ ...share, seen: 'placed', usage })) }),
  };
  change.move(job, 'assign', { attempts: [...job.progress.attempts, attempt].slice(-maxRecordedAttempts) });
}

/** Nothing is stopped for a job that would not fit even if all that it may stop were gone. */
function preempt(change: Change, quotas: Quotas, preemption: Preemption): void {
  const { state } = change;
  const { id, workers, victims } = preemption;
  const placement = placementOf(state, quotas, preemption, workers);
  const wouldFit = ({ demand, loads }: Placement): boolean =>
    loads.every((load) =>
      fits(
        needOn(load, demand),
        roomOnceGone(load, id, (held) => !held.isWanted || mayPreempt(state.index, demand, held.demand)),
      ),
    );
  if (!placement || !wouldFit(placement)) {
    const job = state.job(id);
    return job?.progress.claim && change.amend(job, { claim: undefined });
  }
  const { job, demand, loads } = placement;
  change.amend(job, { claim: { workers, resize: resizeIn(updatesOf(job)) } });
  for (const key of victims) {
    const held = loads.find((load) => load.attempts.has(key.id))?.attempts.get(key.id);
    const victim =
      held?.attempt.number === key.attempt && mayPreempt(state.index, demand, held.demand) && state.job(key.id);
    if (victim) stopAttempt(change, victim, 'preempt', change.ending('preempted', `job ${id} needed its room`));
  }
}
