import type { Client } from '../../src/client/index.js';
import { defaultSettings } from '../../src/actors/settings.js';
import { buildBacklog, expectSucceeded, runBacklog, untilIdle } from '../load/backlog.js';
import { writeMany } from '../load/closed-loop.js';
import { pagesOfJobs } from '../load/listing.js';
import { secondsTaken } from '../load/stopwatch.js';
import { atLeast, atMost } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { cpusPerWorker, Fleet } from '../systems/fleet.js';
import { XceCluster, type ClientWriter } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';

const fewWorkers = 10;

interface Site {
  readonly cluster: XceCluster;
  readonly writer: ClientWriter;
  readonly fleet: Fleet;
  readonly size: number;
}

async function withFleet<T>(trial: Trial, size: number, use: (site: Site) => Promise<T>): Promise<T> {
  await using cluster = await XceCluster.start(trial);
  await using writer = await cluster.writer();
  await using fleet = await Fleet.start(cluster, size);
  return await use({ cluster, writer, fleet, size });
}

/** Jobs a second, from a backlog to their ends. */
async function dispatchRate(trial: Trial, { cluster, writer }: Site): Promise<number> {
  const [warmUp, count] = [trial.size(4000, 200), trial.size(12_000, 1000)];
  await writeMany(writer, warmUp);
  await untilIdle(writer.client);
  await buildBacklog(writer, count);
  const seconds = await secondsTaken(() => runBacklog(writer.client));
  await expectSucceeded(cluster, warmUp + count);
  return count / seconds;
}

/** Those that the leader does not hear, and those on which a job has failed: a lost worker may have come back. */
async function countLost(client: Client): Promise<number> {
  const { workers } = await client.listWorkers();
  const lost = new Set<string | null>(workers.filter(({ state }) => state !== 'active').map(({ name }) => name));
  for await (const jobs of pagesOfJobs(client, 'failed')) for (const { worker } of jobs) lost.add(worker);
  return lost.size;
}

/** Kills the leader while every CPU of every worker has a job. */
async function failOver({ cluster, writer, fleet, size }: Site): Promise<{ lost: number; rejoinSeconds: number }> {
  fleet.holdJobs();
  await writeMany(writer, size * cpusPerWorker);
  await until('every CPU to have a job', () => fleet.heldJobs === size * cpusPerWorker);
  const leader = await cluster.leader();
  const { term } = await leader.status();
  await leader.end();
  const graceEndsAt = performance.now() + defaultSettings.workerGraceMs;
  const rejoinSeconds = await secondsTaken(() =>
    until('the workers to rejoin', () => fleet.joinedAfter(term) === size || performance.now() > graceEndsAt),
  );
  fleet.releaseJobs();
  await untilIdle(writer.client);
  return { lost: await countLost(writer.client), rejoinSeconds };
}

export const workers: Measure = {
  name: 'workers',
  async run(trial) {
    const manyWorkers = trial.size(500, 50);
    const rounds = [];
    for (const round of trial.rounds()) {
      const withFew = await withFleet(trial, fewWorkers, (site) => dispatchRate(trial, site));
      const withMany = await withFleet(trial, manyWorkers, async (site) => ({
        rate: await dispatchRate(trial, site),
        ...(await failOver(site)),
      }));
      rounds.push({ withFew, ...withMany });
      const rates = `${rounded(withFew)}/s with ${fewWorkers}, ${rounded(withMany.rate)}/s with ${manyWorkers}`;
      trial.progress(`round ${round}: ${rates}, ${withMany.lost} lost`);
    }
    return [
      {
        title: `Jobs dispatched to ${manyWorkers} workers`,
        unit: '/s',
        samples: rounds.map(({ rate }) => rate),
        against: { label: `${fewWorkers} workers`, samples: rounds.map(({ withFew }) => withFew) },
        target: atLeast(0.5),
      },
      {
        title: `Workers lost in a failover, of ${manyWorkers}`,
        unit: '',
        // A median would hide a loss in one round.
        samples: [rounds.reduce((sum, { lost }) => sum + lost, 0)],
        target: atMost(0),
        notes: [`the last had rejoined after ${rounded(median(rounds.map((each) => each.rejoinSeconds)))} s`],
      },
    ];
  },
};
