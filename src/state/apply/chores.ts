import type { Indexes } from '../indexes/indexes.js';
import { isLive, type JobRecord } from '../job.js';
import type { ChoreRow, Ending } from '../rows.js';
import { choreKey, dependencyKey } from '../state.js';
import { maybeConclude } from './arrays.js';
import { renewTimeLimit } from './attempts.js';
import type { Change } from './change.js';
import { dependencyFailed, tellDependant } from './dependencies.js';
import { cancelJob, reopen } from './endings.js';

/** So that no entry holds up heartbeats. The leader appends upkeep entries for as long as chores are left. */
const maxStepsPerEntry = 400;
const dependenciesPerStep = 16;

interface Routine {
  readonly walks: keyof Indexes & ('dependants' | 'prerequisites' | 'tasks' | 'unendedTasks' | 'failedTasks');
  /** Deals with one member. It may return how many steps that counts as. */
  step(change: Change, chore: ChoreRow, member: number): number | undefined;
}

function overTasks(walks: Routine['walks'], act: (change: Change, task: JobRecord, chore: ChoreRow) => void): Routine {
  return {
    walks,
    step(change, chore, index) {
      const task = change.state.job(`${chore.job}_${index}`);
      if (task) act(change, task, chore);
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

const routines: Record<ChoreRow['kind'], Routine> = {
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
export function doChores(change: Change): void {
  const { chores, index } = change.state;
  for (let steps = 0; steps < maxStepsPerEntry;) {
    const [chore] = chores.values();
    if (!chore) return;
    const routine = routines[chore.kind];
    const [next] = index[routine.walks].of(chore.job, chore.after);
    // It goes to the back of the line, so that a long chore holds up no other.
    chores.delete(choreKey(chore));
    if (next === undefined) {
      maybeConclude(change, chore.job);
      steps++;
    } else {
      chores.put({ ...chore, after: next });
      steps += Math.max(1, routine.step(change, chore, next) ?? 0);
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
  doChores(change);
}
