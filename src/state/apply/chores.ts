import type { ChoreRow } from '../rows.js';
import { choreKey } from '../state.js';
import { maybeConclude } from './arrays.js';
import type { Change } from './change.js';
import { tellDependant } from './dependencies.js';
import { cancelJob, reopen } from './endings.js';

/** So that no entry holds up heartbeats. The leader appends upkeep entries for as long as chores are left. */
const maxStepsPerEntry = 400;

/** Works on what one entry has set off and could not finish: a long chain of dependants, or a large array. */
export function doChores(change: Change): void {
  const { chores, index } = change.state;
  for (let steps = 0; steps < maxStepsPerEntry; steps++) {
    const [chore] = chores.values();
    if (!chore) return;
    const [next] = (chore.kind === 'tellDependants' ? index.dependants : index.tasks).of(chore.job, chore.after);
    if (next === undefined) {
      chores.delete(choreKey(chore));
      maybeConclude(change, chore.job);
    } else {
      chores.put({ ...chore, after: next });
      step(change, chore, next);
    }
  }
}

function step(change: Change, { kind, job }: ChoreRow, next: number): void {
  if (kind === 'tellDependants') return tellDependant(change, job, next);
  if (kind === 'forgetTasks') return change.state.tasks.delete(`${job}_${next}`);
  const task = change.state.job(`${job}_${next}`);
  if (!task) return;
  if (kind === 'cancelTasks') cancelJob(change, task, change.ending('cancelled'));
  else if (task.progress.state === 'failed' || kind === 'retryAll') reopen(change, task);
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
