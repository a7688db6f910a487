import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../src/client/index.js';
import { defaultSettings } from '../../src/actors/settings.js';
import { buildBacklog, buildBlockedBacklog, expectSucceeded, runBacklog, untilIdle } from '../load/backlog.js';
import { writeMany } from '../load/closed-loop.js';
import { pagesOfJobs } from '../load/listing.js';
import { secondsTaken } from '../load/stopwatch.js';
import { atLeast, atMost } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { cpusPerWorker } from '../systems/fleet.js';
import { withFleet, type Site } from '../systems/site.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';

const fewWorkers = 10;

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

/** Returns the seconds until every worker has rejoined, or until their grace is over. */
async function killLeader({ cluster, fleet }: Site): Promise<number> {
  const leader = await cluster.leader();
  const { term } = await leader.status();
  await leader.end();
  const graceEndsAt = performance.now() + defaultSettings.workerGraceMs;
  return await secondsTaken(() =>
    until('the workers to rejoin', () => fleet.joinedAfter(term) === fleet.size || performance.now() > graceEndsAt),
  );
}

/** Kills the leader while every CPU of every worker has a job. */
async function failOver(site: Site): Promise<{ lost: number; rejoinSeconds: number }> {
  const { writer, fleet } = site;
  fleet.holdJobs();
  await writeMany(writer, fleet.size * cpusPerWorker);
  await until('every CPU to have a job', () => fleet.heldJobs === fleet.size * cpusPerWorker);
  const rejoinSeconds = await killLeader(site);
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

export const crowd: Measure = {
  name: 'crowd',
  async run(trial) {
    const [size, kinds] = [trial.size(2000, 50), trial.size(4000, 100)];
    const rounds = [];
    for (const round of trial.rounds(1)) {
      const outcome = await withFleet(trial, size, async (site) => {
        const { client } = site.writer;
        site.fleet.holdJobs();
        await buildBlockedBacklog(client, site.fleet, kinds);
        const { term } = await client.status();
        const rejoinSeconds = await killLeader(site);
        // The new leader's first passes of the scheduler could still depose it.
        await sleep(trial.size(3000, 300));
        return { rejoinSeconds, lost: await countLost(client), elections: (await client.status()).term - term };
      });
      rounds.push(outcome);
      trial.progress(`round ${round}: ${outcome.elections} elections, ${outcome.lost} lost`);
    }
    const setting = `in a failover with ${rounded(size)} workers and ${rounded(kinds)} kinds of blocked job`;
    return [
      {
        title: `Elections ${setting}`,
        unit: '',
        samples: [Math.max(...rounds.map(({ elections }) => elections))],
        target: atMost(1),
      },
      {
        title: 'Workers lost in that failover',
        unit: '',
        samples: [Math.max(...rounds.map(({ lost }) => lost))],
        target: atMost(0),
        notes: [`the last had rejoined after ${rounded(median(rounds.map((each) => each.rejoinSeconds)))} s`],
      },
    ];
  },
};
