import type { Lane } from '../state/indexes/lanes.js';
import { attemptNumber, startable, taskIndexesOf, type JobRecord } from '../state/job.js';
import type { State } from '../state/state.js';

/** One attempt that could start: of a plain job, or of a task. */
export interface Unit {
  /** The job's or the array's id, which gives its age. */
  readonly job: number;
  readonly id: string;
  readonly attempt: number;
}

/** Oldest first, and read only as far as they are asked for. */
export function* unitsOf(state: State, { ids }: Lane): Generator<Unit, undefined> {
  for (let job = ids.after(0); job !== undefined; job = ids.after(job)) {
    const record = state.job(job);
    if (!record) continue;
    let allowed = startable(record);
    for (const { progress } of record.progress.array ? readyTasks(state, record) : [record]) {
      if (allowed-- < 1) break;
      yield { job, id: progress.id, attempt: attemptNumber(progress) };
    }
  }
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
