import type { Job } from '../../protocol/jobs.js';
import type { Result } from '../../protocol/result.js';
import { withQuery, type Query } from '../route.js';
import type { Cluster } from './cluster.js';

const pageSize = 50;
const maxRequestsPerPage = 20;

/** Newest first, with the cursors of the pages on either side. */
interface JobPage {
  readonly jobs: readonly Job[];
  readonly older: string | undefined;
  readonly newer: string | undefined;
}

/** A controller scans only so far for one answer, so a page under a filter may take several. */
export async function loadJobPage(cluster: Cluster, query: Query): Promise<Result<JobPage>> {
  const { state, queue, owner, older, newer } = query;
  const order = newer ? 'oldest' : 'newest';
  const start = newer ?? older;
  const jobs: Job[] = [];
  let after = start;
  for (let requests = 0; requests < maxRequestsPerPage && jobs.length < pageSize; requests++) {
    const limit = String(pageSize - jobs.length);
    const answer = await cluster.call<'listJobs'>(withQuery('/jobs', { state, queue, owner, order, after, limit }));
    if (!answer.ok) return answer;
    jobs.push(...answer.value.jobs);
    after = answer.value.next ?? undefined;
    if (!after) break;
  }
  const back = start && (jobs[0]?.id ?? start);
  const value = newer ? { jobs: jobs.reverse(), newer: after, older: back } : { jobs, older: after, newer: back };
  return { ok: true, value };
}
