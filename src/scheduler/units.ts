import type { Shape } from '../state/indexes/shapes.js';
import { attemptNumber, startable, taskIndexesOf, type JobRecord } from '../state/job.js';
import type { State } from '../state/state.js';

/** One attempt that could start: of a plain job, or of a task. */
export interface Unit {
  /** The plain job or the array, whose id gives its age. */
  readonly job: JobRecord;
  readonly id: string;
  readonly attempt: number;
  /** The worker of the attempt before, which this one would rather not go to. */
  readonly failedOn: string | undefined;
  /** The length of the row that starting it rewrites. */
  readonly characters: number;
}

/** Oldest first, and read only as far as they are asked for. */
export function* unitsOf(state: State, { ids }: Shape, afterJob = 0): Generator<Unit, undefined> {
  for (let id = ids.after(afterJob); id !== undefined; id = ids.after(id)) {
    const job = state.job(id);
    if (!job) continue;
    let allowed = startable(job);
    for (const each of job.progress.array ? readyTasks(state, job) : [job]) {
      if (allowed-- < 1) break;
      yield unitOf(state, job, each);
    }
  }
}

export function unitOf(state: State, job: JobRecord, { progress, parent }: JobRecord): Unit {
  const characters = (parent ? state.tasks : state.progress).lengthOf(progress.id);
  return {
    job,
    id: progress.id,
    attempt: attemptNumber(progress),
    failedOn: progress.attempts.at(-1)?.worker,
    characters,
  };
}

/** Tasks that are to be tried again, and then those that have never had a row. */
function* readyTasks(state: State, job: JobRecord): Generator<JobRecord> {
  const { row, progress } = job;
  function* unexpanded(): Generator<number> {
    const first = progress.array?.areUnexpandedCancelled ? undefined : (progress.array?.next ?? undefined);
    for (let index = first; index !== undefined; index = taskIndexesOf(row).after(index)) {
      if (!state.tasks.has(`${row.id}_${index}`)) yield index;
    }
  }
  for (const indexes of [state.index.readyTasks.of(row.id), unexpanded()]) {
    for (const index of indexes) {
      const task = state.task(job, index);
      if (task) yield task;
    }
  }
}
