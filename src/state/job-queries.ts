import { byState, hasEnded, type JobState, jobStates } from '../protocol/job-states.js';
import type { Job } from '../protocol/jobs.js';
import { limits } from '../protocol/limits.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import type { Sliced } from '../protocol/sliced.js';
import { workersOf } from './allocations.js';
import { unionOf, walk } from './indexes/catalog.js';
import { summarizeJob } from './job-views.js';
import { type JobRecord, lineOf, nameOf, splitId, taskIndexesOf, updatesOf } from './job.js';
import type { State } from './state.js';
import { type Obstacles, Waits } from './waiting.js';

const defaultPageSize = 100;
/** A page ends early at any of these bounds, so that no list takes long or outgrows a frame. */
const maxScannedJobs = 5000;
const maxScannedWorkers = 100_000;
const maxPageCharacters = 4 * 1024 * 1024;
const jobsPerSlice = 50;
const workersPerSlice = 1000;

type JobQuery = InputOf<'listJobs'>;
type Page = OutputOf<'listJobs'>;
/** An id that a search has come to, with its job if that is wanted. */
type Finding = readonly [id: string, wanted: JobRecord | undefined];

function* pageOf<Item>(
  state: State,
  waits: Waits,
  findings: Iterable<Finding>,
  limit = defaultPageSize,
  pick: (job: Job) => Item,
): Sliced<{ items: Item[]; next: string | null }> {
  const items: Item[] = [];
  let [scanned, characters, workersBefore] = [0, 0, 0];
  let last: string | null = null;
  for (const [id, job] of findings) {
    const isFull =
      items.length === limit ||
      scanned++ === Math.max(limit, maxScannedJobs) ||
      characters > maxPageCharacters ||
      waits.workersScanned > maxScannedWorkers;
    if (isFull) return { items, next: last };
    last = id;
    if (job) {
      items.push(pick(summarizeJob(job, waits)));
      characters += job.parent
        ? lengthOfTask(state, job)
        : state.jobs.lengthOf(job.row.id) + state.progress.lengthOf(id);
    }
    if (scanned % jobsPerSlice !== 0 && waits.workersScanned - workersBefore < workersPerSlice) continue;
    workersBefore = waits.workersScanned;
    yield;
  }
  return { items, next: null };
}

/** A task's view repeats much of its array. */
function lengthOfTask(state: State, job: JobRecord): number {
  const { command, args, labels, on, notOn } = job.row.spec;
  return (
    state.tasks.lengthOf(job.progress.id) +
    JSON.stringify([command, args, labels, on, notOn, updatesOf(job), lineOf(job)]).length
  );
}

function statesOf({ state, states }: Pick<JobQuery, 'state' | 'states'>): readonly JobState[] | undefined {
  return state ? [state].filter((one) => states?.includes(one) ?? true) : states;
}

/** Every filter has an index, so a search reads only jobs that are in all of those. */
function* findJobs(state: State, query: JobQuery): Generator<Finding> {
  const { jobs, jobsByState, catalog, dependants } = state.index;
  const { queue, owner, name, worker, waitsFor, order, after } = query;
  const states = statesOf(query);
  const since = query.since === undefined ? undefined : Date.parse(query.since);
  const sets = [
    states ? unionOf(states.map((one) => jobsByState[one])) : jobs,
    owner !== undefined && catalog.ofOwner(owner),
    queue !== undefined && catalog.ofQueue(queue),
    name !== undefined && catalog.maybeNamed(name),
    worker !== undefined && catalog.ranOn(worker),
    waitsFor !== undefined && (dependants.get(Number(waitsFor)) ?? unionOf([])),
  ].filter((set) => set !== false);
  const least = since === undefined ? 1 : catalog.firstSince(since);

  function* lastEnded(): Generator<[number, boolean]> {
    const ids = [...catalog.lastEnded].reverse();
    const from = after === undefined ? 0 : ids.indexOf(Number(after)) + 1 || ids.length;
    for (const id of ids.slice(from)) yield [id, id >= least && sets.every((set) => set.after(id - 1) === id)];
  }
  const ids =
    order === 'ended'
      ? lastEnded()
      : order === 'newest'
        ? walk(sets, Number(after ?? state.nextJobId), -1)
        : walk(sets, Math.max(Number(after ?? 0), least - 1), 1);
  for (const [id, isInAll] of ids) {
    if (order === 'newest' && id < least) return;
    const job = isInAll ? state.job(id) : undefined;
    const isWanted = job && job.row.at >= (since ?? -Infinity) && (name === undefined || name === nameOf(job));
    yield [String(id), isWanted ? job : undefined];
  }
}

export function* listJobs(state: State, query: JobQuery, obstacles?: Obstacles): Sliced<Page> {
  const { items, next } = yield* pageOf(
    state,
    new Waits(state, obstacles),
    findJobs(state, query),
    query.limit,
    (job) => job,
  );
  return { jobs: items, next };
}

export function* listJobFields(
  state: State,
  { fields, ...query }: InputOf<'listJobFields'>,
  obstacles?: Obstacles,
): Sliced<OutputOf<'listJobFields'>> {
  const pick = (job: Job): unknown[] => fields.map((field) => job[field] ?? null);
  const { items, next } = yield* pageOf(
    state,
    new Waits(state, obstacles),
    findJobs(state, query),
    query.limit ?? limits.fieldsPageSize,
    pick,
  );
  return { rows: items, next };
}

function* findTasks(state: State, job: JobRecord, query: InputOf<'listTasks'>): Generator<Finding> {
  const { id } = job.row;
  const { worker, after = '' } = query;
  const { tasks, failedTasks, unendedTasks } = state.index;
  const states = statesOf(query) ?? jobStates;
  const from = splitId(after).task ?? -1;
  function* all(): Generator<number> {
    const indexes = taskIndexesOf(job.row);
    for (let index = indexes.after(from); index !== undefined; index = indexes.after(index)) yield index;
  }
  const { unexpanded = 0, areUnexpandedCancelled } = job.progress.array ?? {};
  const needsRowless =
    worker === undefined && unexpanded > 0 && states.includes(areUnexpandedCancelled ? 'cancelled' : 'pending');
  const rows = !states.some(hasEnded) ? unendedTasks : states.every((one) => one === 'failed') ? failedTasks : tasks;
  for (const index of needsRowless ? all() : rows.of(id, from)) {
    const task = state.task(job, index);
    const ranThere =
      worker === undefined || task?.progress.attempts.some((attempt) => workersOf(attempt).includes(worker));
    yield [`${id}_${index}`, task && ranThere && states.includes(task.progress.state) ? task : undefined];
  }
}

export function* listTasks(
  state: State,
  job: JobRecord,
  query: InputOf<'listTasks'>,
  obstacles?: Obstacles,
): Sliced<Page> {
  const { items, next } = yield* pageOf(
    state,
    new Waits(state, obstacles),
    findTasks(state, job, query),
    query.limit,
    (task) => task,
  );
  return { jobs: items, next };
}

/** Counts from the indexes and reads no row, so a million tasks cost little more than a thousand. */
export function mapTasks({ index }: State, { row, progress }: JobRecord, maxCells: number): OutputOf<'mapTasks'> {
  const indexes = taskIndexesOf(row);
  const perCell = Math.ceil(indexes.size / maxCells);
  const rowless = progress.array?.areUnexpandedCancelled ? 'cancelled' : 'pending';
  const cells = [];
  for (let position = 0; position < indexes.size; position += perCell) {
    const size = Math.min(perCell, indexes.size - position);
    const [first = 0, last = 0] = [indexes.at(position), indexes.at(position + size - 1)];
    const tasks = byState((state) => index.tasksByState[state].get(row.id)?.countBetween(first, last) ?? 0);
    tasks[rowless] += size - (index.tasks.get(row.id)?.countBetween(first, last) ?? 0);
    cells.push({ first, last, tasks });
  }
  return { cells };
}
