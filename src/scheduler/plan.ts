import { isDeepStrictEqual } from 'node:util';
import { byNumber } from '../protocol/order.js';
import type { Sliced } from '../protocol/sliced.js';
import type { AttemptKey } from '../protocol/worker-messages.js';
import { demandNow, resizeIn } from '../state/demand.js';
import type { Assignment, Plan, WorkerIdentity } from '../state/entries.js';
import type { WorkerLoad } from '../state/indexes/loads.js';
import type { Shape } from '../state/indexes/shapes.js';
import { isReady, type JobRecord, settingsOf, updatesOf } from '../state/job.js';
import { Quotas } from '../state/quotas.js';
import { admits, takesJobs } from '../state/room.js';
import type { State } from '../state/state.js';
import type { Obstacles } from '../state/waiting.js';
import { type Bin, Bins, type Candidate, type Unwanted } from './bins.js';
import { foresee } from './foresight.js';
import { type Head, JobOrder } from './job-order.js';
import { Preemptions } from './preemptions.js';
import { type Unit, unitOf } from './units.js';

/** These two bound what applying a plan costs. Rows grow with the attempts that they list. */
const maxAllocationsPerPass = 512;
const maxRowCharactersPerPass = 1024 * 1024;
/** How many blocked shapes a pass skips while it looks for jobs that fit around them. */
const maxBlockedShapes = 4096;
/** Queues that require different labels each get a reservation, up to this many. */
const maxReservations = 8;

export interface Conditions extends Pick<Obstacles, 'unableToLaunch'>, Partial<Pick<Obstacles, 'faults'>> {
  readonly now: number;
  /** The workers that can be given orders. */
  readonly available: Iterable<string>;
  /** By worker, the attempts whose success is in the log already. */
  readonly succeeding?: ReadonlyMap<string, readonly AttemptKey[]>;
  /** Reservations are worked out even if every CPU is taken, when they only serve as estimates. */
  readonly looksAhead?: boolean;
  /** Sets aside what starting this job adds to the state. False if the controllers cannot hold that. */
  claimSpace(job: JobRecord): boolean;
}

export interface Decision extends Required<Plan> {
  /** By the id of each job, array and task that has workers reserved: when those are free at the latest. */
  readonly expectedStarts: ReadonlyMap<string, number>;
}

/**
 * What to start and to stop now. Jobs that room has been made for come first. Then the first job that must wait has
 * workers reserved for it, and later ones go around it. The caller may pause at any yield and let the state move on,
 * since apply checks everything again.
 */
export function* plan(state: State, conditions: Conditions): Sliced<Decision> {
  const { shapes, claimants } = state.index;
  yield* shapes.unpark();
  if (shapes.queues.size + claimants.size === 0) return { assignments: [], preemptions: [], expectedStarts: new Map() };
  return yield* new Pass(state, conditions).run();
}

const loadsOf = (bins: readonly Bin[]): WorkerLoad[] => bins.map((bin) => bin.load);

class Pass {
  private readonly bins: Bins;
  private readonly quotas: Quotas;
  private readonly preemptions: Preemptions;
  private readonly assignments: Assignment[] = [];
  private readonly expectedStarts = new Map<string, number>();
  /** The sets of required labels that have their reservation. */
  private readonly reserved = new Set<string>();
  private readonly spent = { allocations: 0, characters: 0, blockedShapes: 0 };

  constructor(
    private readonly state: State,
    private readonly conditions: Conditions,
  ) {
    const { index, steppedMs } = state;
    const { now, available, succeeding } = conditions;
    const loads = [...available]
      .flatMap((name) => index.workers.get(name) ?? [])
      .filter(takesJobs)
      .map((load) => foresee(state, load, succeeding?.get(load.row.name)));
    this.bins = new Bins(index, loads, { now, steppedMs });
    this.quotas = new Quotas(index);
    this.preemptions = new Preemptions(index, this.bins);
  }

  *run(): Sliced<Decision> {
    const { state, assignments, expectedStarts } = this;
    const claimants = new Set(state.index.claimants);
    for (const id of claimants) if (this.hasBudget) yield* this.serveClaim(id);
    const order = new JobOrder(state, this.conditions.now - state.steppedMs);
    while (this.hasBudget) {
      yield;
      const head = order.next(({ queue }) => this.isWorthALook(queue));
      if (!head) break;
      const outcome = claimants.has(head.unit.id) ? 'served' : yield* this.serve(head);
      if (outcome === 'served') order.start(head);
      else this.spent.blockedShapes++;
      if (outcome === 'job blocked') order.passOver(head);
    }
    return { assignments, preemptions: this.preemptions.planned, expectedStarts };
  }

  private get hasBudget(): boolean {
    const { allocations, characters, blockedShapes } = this.spent;
    return (
      allocations < maxAllocationsPerPass && characters < maxRowCharactersPerPass && blockedShapes < maxBlockedShapes
    );
  }

  private isWorthALook(queue: string): boolean {
    if (this.quotas.queueWait(queue)) return false;
    return (
      !this.bins.areFull ||
      this.preemptions.mayServe(queue) ||
      (this.conditions.looksAhead === true && this.mayReserve(queue))
    );
  }

  private labelsOf(queue: string): string {
    return this.state.index.queues.get(queue)?.row.require?.join() ?? '';
  }

  private mayReserve(queue: string): boolean {
    return this.reserved.size < maxReservations && !this.reserved.has(this.labelsOf(queue));
  }

  private *serve({ shape, unit }: Head): Sliced<'served' | 'job blocked' | 'shape blocked'> {
    const { bins, quotas, preemptions, conditions } = this;
    if (quotas.ownerWait(shape)) return 'shape blocked';
    const pool = quotas.shortPool(shape);
    if (pool) quotas.setAside(pool, shape);
    if (pool) return 'shape blocked';
    if (!conditions.claimSpace(unit.job)) return 'job blocked';

    const unable = conditions.unableToLaunch(unit.job.row.id);
    const isAllowed = (found: readonly Bin[]): boolean => !shape.exclusive || quotas.allows(shape, loadsOf(found));
    const isUnwanted: Unwanted = (bin) => unable?.has(bin.name) === true || !isAllowed([bin]);
    const elsewhere = unit.failedOn && bins.find(shape, (bin) => bin.name === unit.failedOn || isUnwanted(bin));
    const found = elsewhere || bins.find(shape, isUnwanted);
    if (found && !isAllowed(found)) return 'shape blocked';
    if (found) this.assign(unit, shape, found);
    const taken =
      found ??
      (preemptions.mayServe(shape.queue) ? yield* preemptions.claim(unit, shape, isUnwanted, isAllowed) : undefined);
    if (taken) quotas.take(shape, loadsOf(taken));
    if (taken) return 'served';

    if (this.mayReserve(shape.queue)) yield* this.reserve(unit, shape, isUnwanted);
    // The other jobs of its shape may be able to launch where this one cannot.
    return unable ? 'job blocked' : 'shape blocked';
  }

  private *reserve(unit: Unit, shape: Shape, isUnwanted: Unwanted): Sliced<void> {
    const startsAt = yield* this.bins.reserve(shape, isUnwanted);
    if (startsAt === undefined) return;
    this.reserved.add(this.labelsOf(shape.queue));
    this.quotas.take(shape);
    if (startsAt < Infinity) this.expectedStarts.set(unit.id, startsAt).set(String(unit.job.row.id), startsAt);
  }

  /** A claim outlasts the silence of its workers, since after a failover all of them are silent for a moment. */
  private *serveClaim(id: string): Sliced<void> {
    const { state, bins, quotas, preemptions, conditions } = this;
    const job = state.job(id);
    const workers = job?.progress.claim?.workers;
    if (!job || !workers) return;
    const unit = unitOf(state, job, job);
    const candidate = { ...demandNow(job), timeLimitMs: settingsOf(job).timeLimitMs };
    const isUnable = (worker: string): boolean =>
      conditions.faults?.has(worker) === true || conditions.unableToLaunch(job.row.id)?.has(worker) === true;
    const loads = workers.flatMap((name) => state.index.workers.get(name) ?? []);
    const isSound =
      isReady(job) &&
      isDeepStrictEqual(job.progress.claim?.resize, resizeIn(updatesOf(job))) &&
      loads.every((load) => takesJobs(load) && admits(state.index, load, candidate) && !isUnable(load.row.name));
    if (!isSound || !quotas.allows(candidate, loads) || !conditions.claimSpace(job)) return preemptions.giveUp(unit);

    const claimed = workers.flatMap((name) => bins.named(name) ?? []);
    const areHeard = claimed.length === workers.length;
    const found =
      areHeard && claimed.every((bin) => bin.hasRoomFor(candidate, true))
        ? claimed
        : bins.find(candidate, (bin) => isUnable(bin.name));
    const isPlaced = found && quotas.allows(candidate, loadsOf(found));
    quotas.take(candidate, isPlaced ? loadsOf(found) : loads);
    if (isPlaced) {
      for (const bin of claimed) bin.dropClaim(id);
      this.assign(unit, candidate, found);
    } else if (areHeard) yield* preemptions.pursue(unit, candidate, claimed);
    yield;
  }

  private assign({ id, attempt, characters }: Unit, job: Candidate, found: readonly Bin[]): void {
    // Users expect rank 0 on `n2`, and not on `n10` or on whichever joined first.
    const ordered = found.length > 1 ? found.toSorted((a, b) => byNumber(a.name, b.name)) : found;
    const [first, ...others] = ordered.map(({ load: { row } }) => ({ worker: row.name, incarnation: row.incarnation }));
    this.assignments.push({ id, attempt, ...(first as WorkerIdentity), ...(others.length > 0 && { others }) });
    this.spent.allocations += found.length;
    this.spent.characters += characters;
    this.bins.take(found, job);
  }
}
