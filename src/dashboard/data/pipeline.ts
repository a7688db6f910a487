import type { Job } from '../../protocol/jobs.js';
import { succeed, type Result } from '../../protocol/result.js';
import { jobPath, type Query } from '../route.js';
import type { Cluster } from './cluster.js';
import { splitId } from './job-pages.js';

const maxStages = 40;
/** The cluster forgets a dependency once it is met, so dependants are sought among this many of the owner's jobs. */
const nearbyJobs = 500;

export const dependencyKinds = ['afterOk', 'afterFail', 'afterAny', 'afterStart'] as const;
const fields = ['id', 'name', 'state', ...dependencyKinds] as const;

export type Stage = Pick<Job, (typeof fields)[number]>;

export interface Pipeline {
  readonly stages: readonly Stage[];
  /** More jobs are joined to these than are shown. */
  readonly isCut: boolean;
}

/** A dependency on a task is drawn from its array. */
export const stageOf = (id: string): string => splitId(id)?.array ?? id;

export const prerequisitesOf = (stage: Stage): string[] => dependencyKinds.flatMap((kind) => stage[kind].map(stageOf));

async function listStages(cluster: Cluster, query: Query): Promise<Result<Stage[]>> {
  const page = { fields: fields.join(), limit: String(nearbyJobs) };
  const answer = await cluster.read('listJobFields', '/job-fields', { ...query, ...page });
  if (!answer.ok) return answer;
  const named = answer.value.rows.map((row) => Object.fromEntries(fields.map((field, index) => [field, row[index]])));
  return succeed(named as Stage[]);
}

/** The jobs that dependencies join to `job`, nearest first. Those that have been purged are left out. */
export async function loadPipeline(cluster: Cluster, job: Job): Promise<Result<Pipeline>> {
  const { id, owner } = job;
  const queries: Query[] = [{ waitsFor: id }, { owner, after: id }];
  if (prerequisitesOf(job).length > 0) queries.push({ owner, after: id, order: 'newest' });
  const known = new Map<string, Stage>([[id, job]]);
  for (const list of await Promise.all(queries.map((query) => listStages(cluster, query)))) {
    if (!list.ok) return list;
    for (const stage of list.value) known.set(stage.id, stage);
  }

  const stages: Stage[] = [];
  const reached = new Set([id]);
  let visits = 0;
  for (const next of reached) {
    if (visits++ === maxStages) break;
    const listed = known.get(next);
    const found = listed ? succeed(listed) : await cluster.read('getJob', jobPath(next));
    if (!found.ok && found.error.retriable) return found;
    if (!found.ok) continue;
    stages.push(found.value);
    for (const prerequisite of prerequisitesOf(found.value)) reached.add(prerequisite);
    for (const other of known.values()) if (prerequisitesOf(other).includes(next)) reached.add(other.id);
  }
  return succeed({ stages, isCut: reached.size > maxStages });
}
