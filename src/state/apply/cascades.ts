import type { Indexes } from '../indexes/indexes.js';
import { dependencyKey, isLive, type JobRecord, liveAttempt, targetOf } from '../job.js';
import type { CascadeRow, Ending } from '../rows.js';
import { cascadeKey } from '../state.js';
import type { Change, JobChange } from './change.js';
import { dependenciesOn, dependencyFailed, tellDependant } from './dependencies.js';
import { cancelJob, reopen } from './endings.js';
import { release } from './jobs.js';
import { renewTimeLimit, requeue, signal } from './running.js';

/** Bounds one entry's work, so heartbeats are not held up. The leader appends `upkeep` until no cascade is left. */
const maxStepsPerEntry = 400;
const dependenciesPerStep = 16;

interface Routine {
  readonly walks: keyof Indexes &
    ('dependants' | 'watchers' | 'prerequisites' | 'tasks' | 'unendedTasks' | 'failedTasks');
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

/** A task that has been assigned since the order was given is not part of it. */
function ordering(changeFor: (order: NonNullable<CascadeRow['order']>) => JobChange | undefined): Routine {
  return overTasks('unendedTasks', (change, task, { order }) => {
    if (order && (liveAttempt(task.progress)?.assignedAt ?? Infinity) <= order.at) changeFor(order)?.(change, task);
  });
}

const routines: Record<CascadeRow['kind'], Routine> = {
  tellDependants: {
    walks: 'dependants',
    step: (change, { job }, dependant) =>
      tellDependant(change, job, dependant, [...dependenciesOn(change.state, dependant, job)]) / dependenciesPerStep,
  },
  tellWatchers: {
    walks: 'watchers',
    step(change, { job: on, task }, job) {
      const dependency = change.state.dependencies.get(dependencyKey({ job, on, task }));
      return tellDependant(change, on, job, dependency ? [dependency] : []) / dependenciesPerStep;
    },
  },
  signalTasks: ordering((order) => order.signal && signal(order.signal)),
  requeueTasks: ordering(({ hold }) => requeue(hold)),
  releaseTasks: overTasks('unendedTasks', release),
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
    step({ state }, { job }, on) {
      const keys = [...dependenciesOn(state, job, on)].map(dependencyKey);
      for (const key of keys) state.dependencies.delete(key);
      return keys.length / dependenciesPerStep;
    },
  },
};

/** Works on what one entry has set off and could not finish: a long chain of dependants, or a large array. */
export function advanceCascades(change: Change): void {
  const { cascades, index } = change.state;
  for (let steps = 0; steps < maxStepsPerEntry;) {
    const [cascade] = cascades.values();
    if (!cascade) return;
    const routine = routines[cascade.kind];
    const { job, task, after } = cascade;
    const [next] =
      routine.walks === 'watchers'
        ? index.watchers.of(targetOf({ on: job, task }), after)
        : index[routine.walks].of(job, after);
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

/** `due` names the jobs and tasks whose backoff has run out or whose time has come, by the leader's clock. */
export function upkeep(change: Change, due: readonly string[]): void {
  for (const id of due) {
    const job = change.state.job(id);
    const { notBefore = Infinity, beginsAt = Infinity } = job?.progress ?? {};
    if (job && notBefore <= change.at) change.amend(job, { notBefore: undefined });
    else if (job && beginsAt <= change.at) change.amend(job, { beginsAt: undefined });
  }
  advanceCascades(change);
}
