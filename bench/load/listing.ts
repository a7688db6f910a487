import type { Client, Job, JobState } from '../../src/client/index.js';
import { limits } from '../../src/protocol/limits.js';

export async function* pagesOfJobs(client: Client, state: JobState): AsyncIterable<Job[]> {
  let after: string | undefined;
  do {
    const { jobs, next } = await client.listJobs({ state, limit: limits.pageSize, after });
    yield jobs;
    after = next ?? undefined;
  } while (after !== undefined);
}
