// What a job holds on its workers. An exclusive job's own size is only the least that it asked for.
import type { Client, Job } from '../../client/index.js';

export interface Size {
  readonly cpus: number;
  readonly gpus: number;
}

type Holder = Pick<Job, 'exclusive' | 'workers' | 'cpus' | 'gpus'>;

/** Asks for the workers only if one of `jobs` holds whole ones. A worker that is gone counts as the job's own size. */
export async function holdingsOf(
  client: Client,
  jobs: readonly Partial<Holder>[],
): Promise<(job: Holder, worker: string) => Size> {
  const isNeeded = jobs.some(({ exclusive, workers }) => exclusive && workers?.length);
  const workers = new Map(isNeeded ? (await client.listWorkers()).workers.map((each) => [each.name, each]) : []);
  return (job, worker) => (job.exclusive && workers.get(worker)) || job;
}

export function leastOf(sizes: readonly Size[]): Size {
  return { cpus: Math.min(...sizes.map(({ cpus }) => cpus)), gpus: Math.min(...sizes.map(({ gpus }) => gpus)) };
}
