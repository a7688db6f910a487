import { type Refusal, refuse } from '../../protocol/result.js';
import { dependencyKey, isOver, type JobRecord, queueOf, splitId, targetOf } from '../job.js';
import type { DependencyRow, JobRow } from '../rows.js';
import type { State } from '../state.js';
import type { Change } from './change.js';
import { cancelJob, retryJob } from './endings.js';
import { mustWait } from './singletons.js';

// Only unmet dependencies have rows. A met one is deleted, so its answer outlasts a purge or retry of that job.

type Verdict = 'open' | 'met' | 'broken';

export const dependencyFailed = 'dependency-failed';

export function dependenciesOf(state: State, { id: job, spec }: JobRow): DependencyRow[] {
  if (!(spec.afterOk ?? spec.afterFail ?? spec.afterAny ?? spec.afterStart)) return [];
  // A task can also be named by its number.
  const idsOf = (given: readonly string[] = []): Set<string> =>
    new Set(given.map((id) => (state.jobs.has(parseInt(id)) ? id : (state.job(id)?.progress.id ?? id))));
  const [ok, fail] = [idsOf(spec.afterOk), idsOf(spec.afterFail)];
  const ends = new Set([...ok, ...fail, ...idsOf(spec.afterAny)]);
  return [...new Set([...ends, ...idsOf(spec.afterStart)])].map((id) => {
    const { job: on, task } = splitId(id);
    return {
      job,
      on,
      acceptsSuccess: !fail.has(id),
      acceptsFailure: !ok.has(id),
      task,
      acceptsStart: !ends.has(id) || undefined,
    };
  });
}

/** The unmet dependencies of `job` on the job `on` and on its tasks. */
export function* dependenciesOn({ dependencies, index }: State, job: number, on: number): Generator<DependencyRow> {
  for (const task of [undefined, ...index.awaitedTasks.of(dependencyKey({ job, on }))]) {
    const dependency = dependencies.get(dependencyKey({ job, on, task }));
    if (dependency) yield dependency;
  }
}

/** Any end but `done` is a failure. A job that has been purged can never meet anything. */
function verdictOn(state: State, dependency: DependencyRow): Verdict {
  const { on, task, acceptsSuccess, acceptsFailure, acceptsStart } = dependency;
  if (!state.jobs.has(on)) return 'broken';
  const progress = task === undefined ? state.progress.get(String(on)) : state.job(targetOf(dependency))?.progress;
  if (!progress) return 'open';
  if (acceptsStart && (progress.state === 'running' || progress.attempts.some(({ startedAt }) => startedAt !== null)))
    return 'met';
  if (!isOver(progress)) return 'open';
  return (progress.state === 'done' ? acceptsSuccess : acceptsFailure) ? 'met' : 'broken';
}

export function objectionToDependencies(state: State, dependencies: readonly DependencyRow[]): Refusal | undefined {
  const missing = dependencies.find((row) =>
    row.task === undefined ? !state.jobs.has(row.on) : !state.job(targetOf(row)),
  );
  if (!missing) return undefined;
  const { on } = missing;
  const gone = on < state.nextJobId ? 'it has been purged, so how it ended is no longer known' : 'there is no such job';
  return refuse(
    'not_found',
    `cannot depend on job ${targetOf(missing)}: ${state.jobs.has(on) ? 'there is no such task' : gone}`,
  );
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
  else if (mustWait(state, job)) change.amend(job, { isBlocked: true });
}

export function brokenPrerequisite(state: State, job: number): number | undefined {
  for (const on of state.index.prerequisites.of(job))
    for (const dependency of dependenciesOn(state, job, on)) if (verdictOn(state, dependency) === 'broken') return on;
  return undefined;
}

/** Has the dependant `id` look again at these, all on the job `on`. Returns the cost, in dependencies examined. */
export function tellDependant(change: Change, on: number, id: number, dependencies: readonly DependencyRow[]): number {
  const { state } = change;
  const job = state.job(id);
  if (dependencies.length === 0 || !job) return 1;
  const { end, brokenBy, isBlocked } = job.progress;
  let isBroken = false;
  for (const dependency of dependencies) {
    const verdict = verdictOn(state, dependency);
    if (verdict === 'met') state.dependencies.delete(dependencyKey(dependency));
    isBroken ||= verdict === 'broken';
  }
  const unmet = state.index.prerequisites.sizeOf(id);
  if (isBroken) abandon(change, job, on);
  else if (end?.reason === dependencyFailed && brokenBy === on) {
    maybeRevive(change, job);
    return unmet + state.index.awaitedTasks.sizeOf(dependencyKey({ job: id, on }));
  } else if (isBlocked && !mustWait(state, job)) change.amend(job, { isBlocked: undefined });
  return dependencies.length;
}

function maybeRevive(change: Change, job: JobRecord): void {
  const brokenBy = brokenPrerequisite(change.state, job.row.id);
  if (brokenBy !== undefined) change.amend(job, { brokenBy });
  else if (change.state.queues.has(queueOf(job))) retryJob(change, job, 'revive');
}

/** Cancels a job whose dependency has failed. Its hold is kept, so that a revival does not start a held job. */
function abandon(change: Change, job: JobRecord, brokenBy: number): void {
  cancelJob(change, job, change.ending(dependencyFailed, `job ${brokenBy} did not end as this one needs`), {
    brokenBy,
  });
}
