import { refuse, type Refusal } from '../../protocol/result.js';
import { isOver, queueOf, type JobRecord } from '../job.js';
import type { DependencyRow, JobRow } from '../rows.js';
import { dependencyKey, type State } from '../state.js';
import type { Change } from './change.js';
import { cancelJob, retryJob } from './endings.js';

// Only unmet dependencies have rows. A met one is deleted, so its answer outlasts a purge or retry of that job.

type Verdict = 'open' | 'met' | 'broken';

export const dependencyFailed = 'dependency-failed';

export function dependenciesOf({ id: job, spec }: JobRow): DependencyRow[] {
  if (!(spec.afterOk ?? spec.afterFail ?? spec.afterAny)) return [];
  const [ok, fail] = [new Set(spec.afterOk), new Set(spec.afterFail)];
  const ids = new Set([...ok, ...fail, ...(spec.afterAny ?? [])]);
  return [...ids].map((on) => ({ job, on: Number(on), acceptsSuccess: !fail.has(on), acceptsFailure: !ok.has(on) }));
}

/** Any end but `done` is a failure. A job that has been purged can never meet anything. */
function verdictOn(state: State, { on, acceptsSuccess, acceptsFailure }: DependencyRow): Verdict {
  if (!state.jobs.has(on)) return 'broken';
  const progress = state.progress.get(String(on));
  if (!progress || !isOver(progress)) return 'open';
  return (progress.state === 'done' ? acceptsSuccess : acceptsFailure) ? 'met' : 'broken';
}

export function objectionToDependencies(state: State, dependencies: readonly DependencyRow[]): Refusal | undefined {
  const on = dependencies.find((dependency) => !state.jobs.has(dependency.on))?.on;
  if (on === undefined) return undefined;
  const why = on < state.nextJobId ? 'it has been purged, so how it ended is no longer known' : 'there is no such job';
  return refuse('not_found', `cannot depend on job ${on}: ${why}`);
}

export function addDependencies(change: Change, job: JobRecord, dependencies: readonly DependencyRow[]): void {
  const { state } = change;
  let brokenBy = Infinity;
  for (const dependency of dependencies) {
    const verdict = verdictOn(state, dependency);
    if (verdict !== 'met') state.dependencies.put(dependency);
    if (verdict === 'broken') brokenBy = Math.min(brokenBy, dependency.on);
  }
  if (brokenBy < Infinity) abandon(change, job, brokenBy);
  else if (state.index.prerequisites.sizeOf(job.row.id) > 0) change.amend(job, { isBlocked: true });
}

export function brokenPrerequisite(state: State, job: number): number | undefined {
  for (const on of state.index.prerequisites.of(job)) {
    const dependency = state.dependencies.get(dependencyKey({ job, on }));
    if (dependency && verdictOn(state, dependency) === 'broken') return on;
  }
  return undefined;
}

/** Tells the dependant `id` that the job `on` is over or was retried. Returns the cost, in dependencies examined. */
export function tellDependant(change: Change, on: number, id: number): number {
  const { state } = change;
  const key = dependencyKey({ job: id, on });
  const dependency = state.dependencies.get(key);
  const job = state.job(id);
  if (!dependency || !job) return 1;
  const { end, brokenBy, isBlocked } = job.progress;
  const verdict = verdictOn(state, dependency);
  if (verdict === 'met') state.dependencies.delete(key);
  const unmet = state.index.prerequisites.sizeOf(id);
  if (verdict === 'broken') abandon(change, job, on);
  else if (end?.reason === dependencyFailed && brokenBy === on) {
    maybeRevive(change, job);
    return unmet;
  } else if (isBlocked && unmet === 0) change.amend(job, { isBlocked: undefined });
  return 1;
}

function maybeRevive(change: Change, job: JobRecord): void {
  const brokenBy = brokenPrerequisite(change.state, job.row.id);
  if (brokenBy !== undefined) change.amend(job, { brokenBy });
  else if (change.state.queues.has(queueOf(job.row))) retryJob(change, job, 'revive');
}

/** Cancels a job whose dependency has failed. Its hold is kept, so that a revival does not start a held job. */
function abandon(change: Change, job: JobRecord, brokenBy: number): void {
  cancelJob(change, job, change.ending(dependencyFailed, `job ${brokenBy} did not end as this one needs`), {
    brokenBy,
  });
}
