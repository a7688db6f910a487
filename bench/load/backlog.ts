import type { Client } from '../../src/client/index.js';
import { defaultQueue } from '../../src/protocol/queues.js';
import { cpusPerWorker, type Fleet } from '../systems/fleet.js';
import type { ClientWriter, XceCluster } from '../systems/xce.js';
import { until } from '../until.js';
import { writeMany } from './closed-loop.js';

/** Submits jobs that cannot start until `runBacklog`. */
export async function buildBacklog(writer: ClientWriter, count: number): Promise<void> {
  await writer.client.pauseQueue(defaultQueue);
  await writeMany(writer, count);
}

/** Each worker is over half full, and each waiting job is of its own kind and needs over half a worker. */
export async function buildBlockedBacklog(client: Client, fleet: Fleet, kinds: number): Promise<void> {
  const job = { command: ['true'], cpus: cpusPerWorker / 2 + 1 };
  await client.submit({ ...job, array: { range: `1-${fleet.size}` } });
  await until('every worker to have a job', () => fleet.heldJobs === fleet.size);
  await client.pauseQueue(defaultQueue);
  const specs = Array.from({ length: kinds }, (_, kind) => ({ ...job, timeLimitMs: 3_600_000 + kind }));
  await Promise.all(specs.map((spec) => client.submit(spec)));
  await client.resumeQueue(defaultQueue);
}

export async function runBacklog(client: Client): Promise<void> {
  await client.resumeQueue(defaultQueue);
  await untilIdle(client);
}

export async function untilIdle(client: Client): Promise<void> {
  // Each poll costs the controllers a round, so polls begin only when the newest job has ended.
  for (const { id } of (await client.listJobs({ order: 'newest', limit: 1 })).jobs) await client.wait(id);
  await until('every job to end', async () => {
    const { queues } = await client.listQueues();
    return queues.every(({ pending, running }) => pending + running === 0);
  });
}

/** A job that fails is quicker than one that runs, and must not pass for one. */
export async function expectSucceeded(cluster: XceCluster, count: number): Promise<void> {
  const { jobs } = await (await cluster.leader()).telemetry();
  if (jobs.done !== count) throw new Error(`${count} jobs should be done, but the counts are ${JSON.stringify(jobs)}`);
}
