import type { Job } from '../../protocol/jobs.js';
import { succeed, type Result } from '../../protocol/result.js';
import { jobPath, type Query } from '../route.js';
import type { Cluster } from './cluster.js';

const pageSize = 50;
const maxRequestsPerPage = 20;

export interface Page {
  readonly jobs: readonly Job[];
  /** The cursor of the next page, if there may be one. */
  readonly next: string | undefined;
}

/** A controller scans only so far for one answer, so a list under a filter may take several. */
async function gather(cluster: Cluster, path: string, query: Query, wanted: number): Promise<Result<Page>> {
  const jobs: Job[] = [];
  let { after } = query;
  for (let requests = 0; requests < maxRequestsPerPage && jobs.length < wanted; requests++) {
    const answer = await cluster.read('listJobs', path, { ...query, after, limit: String(wanted - jobs.length) });
    if (!answer.ok) return answer;
    jobs.push(...answer.value.jobs);
    after = answer.value.next ?? undefined;
    if (!after) break;
  }
  return succeed({ jobs, next: after });
}

/** Looks one job further, so that the last page does not offer an empty one after it. */
async function loadPage(cluster: Cluster, path: string, query: Query): Promise<Result<Page>> {
  const found = await gather(cluster, path, query, pageSize + 1);
  if (!found.ok || found.value.jobs.length <= pageSize) return found;
  const jobs = found.value.jobs.slice(0, pageSize);
  return succeed({ jobs, next: jobs.at(-1)?.id });
}

/** Newest first. A page is named by the id that its jobs are all `older` than, and the first page by none. */
export function loadJobPage(cluster: Cluster, filter: Query, older: string | undefined): Promise<Result<Page>> {
  return loadPage(cluster, '/jobs', { ...filter, order: 'newest', after: older });
}

/** The cursor of the page that ends just above the job `newer`. Undefined if that is the first page. */
export async function findPageAbove(
  cluster: Cluster,
  filter: Query,
  newer: string,
): Promise<Result<{ older?: string }>> {
  const after = newer === '0' ? undefined : newer;
  const found = await gather(cluster, '/jobs', { ...filter, order: 'oldest', after }, pageSize + 1);
  if (!found.ok) return found;
  const { jobs, next } = found.value;
  return succeed({ older: jobs[pageSize]?.id ?? (next && String(Number(next) + 1)) });
}

/** By index, starting with the index `from`. */
export function loadTaskPage(cluster: Cluster, id: string, { state, worker, from }: Query): Promise<Result<Page>> {
  const after = Number(from) > 0 ? `${id}_${Number(from) - 1}` : undefined;
  return loadPage(cluster, `${jobPath(id)}/tasks`, { state, worker, after });
}

/** A task's id is its array's and its index, as in `12_3`. */
export function splitId(id: string): { array: string; index: number } | undefined {
  const [array = '', index] = id.split('_');
  return index === undefined ? undefined : { array, index: Number(index) };
}
