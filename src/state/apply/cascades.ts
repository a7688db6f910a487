import type { Indexes } from '../indexes/indexes.js';
import { isLive, type JobRecord } from '../job.js';
import type { CascadeRow, Ending } from '../rows.js';
import { cascadeKey, dependencyKey } from '../state.js';
import { renewTimeLimit } from './attempts.js';
import type { Change } from './change.js';
import { dependencyFailed, tellDependant } from './dependencies.js';
import { cancelJob, reopen } from './endings.js';

/** Bounds one entry's work, so heartbeats are not held up. The leader appends `upkeep` until no cascade is left. */
const maxStepsPerEntry = 400;
const dependenciesPerStep = 16;

interface Routine {
  readonly walks: keyof Indexes & ('dependants' | 'prerequisites' | 'tasks' | 'unendedTasks' | 'failedTasks');
  /** Handles one id from the index named by `walks`. It may return how many steps that counts as. */
  step(change: Change, cascade: CascadeRow, member: number): number | undefined;
}

function overTasks(
  walks: Routine['walks'],
  act: (change: Change, task: JobRecord, cascade: CascadeRow) => void,
): Routine {
  return {
    walks,
    step(change, cascade, index) {
      const task = change.state.job(`${cascade.job}_${index}`);
      if (task) act(change, task, cascade);
      return undefined;
    },
  };
}

/** A task that has ended since the retry was asked for is not part of it. */
function retrying(walks: Routine['walks'], isWanted: (end: Ending) => boolean = () => true): Routine {
  return overTasks(walks, (change, task, { lsn }) => {
    const { end } = task.progress;
    if (end && end.lsn <= lsn && isWanted(end) && !isLive(task.progress)) reopen(change, task);
  });
}

const routines: Record<CascadeRow['kind'], Routine> = {
  tellDependants: {
    walks: 'dependants',
    step: (change, { job }, dependant) => tellDependant(change, job, dependant) / dependenciesPerStep,
  },
  cancelTasks: overTasks(
    'unendedTasks',
    (change, task) => task.parent?.end && cancelJob(change, task, task.parent.end),
  ),
  limitTasks: overTasks('unendedTasks', renewTimeLimit),
  retryFailed: retrying('failedTasks'),
  retryAll: retrying('tasks'),
  revive: retrying('tasks', ({ reason }) => reason === dependencyFailed),
  forgetTasks: { walks: 'tasks', step: ({ state }, { job }, task) => void state.tasks.delete(`${job}_${task}`) },
  forgetDependencies: {
    walks: 'prerequisites',
    step: ({ state }, { job }, on) => void state.dependencies.delete(dependencyKey({ job, on })),
  },
};

/** Works on what one entry has set off and could not finish: a long chain of dependants, or a large array. */
export function advanceCascades(change: Change): void {
  const { cascades, index } = change.state;
  for (let steps = 0; steps < maxStepsPerEntry;) {
    const [cascade] = cascades.values();
    if (!cascade) return;
    const routine = routines[cascade.kind];
    const [next] = index[routine.walks].of(cascade.job, cascade.after);
    // Deleting and putting it again moves the cascade to the end of the table, so cascades take turns.
    cascades.delete(cascadeKey(cascade));
    if (next === undefined) {
      change.maybeConclude(cascade.job);
      steps++;
    } else {
      cascades.put({ ...cascade, after: next });
      steps += Math.max(1, routine.step(change, cascade, next) ?? 0);
    }
  }
}

/** `due` names the jobs and tasks whose backoff has run out, by the leader's clock. */
export function upkeep(change: Change, due: readonly string[]): void {
  for (const id of due) {
    const job = change.state.job(id);
    if (job?.progress.notBefore !== undefined && job.progress.notBefore <= change.at)
      change.amend(job, { notBefore: undefined });
  }
  advanceCascades(change);
}
