import { buildBacklog, expectSucceeded, runBacklog, untilIdle } from '../load/backlog.js';
import { writeMany } from '../load/closed-loop.js';
import { secondsTaken } from '../load/stopwatch.js';
import { median, rounded } from '../report/statistics.js';
import { Fleet } from '../systems/fleet.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';

const restartEveryMs = 20;
/** The one that resumes the queue. Every other entry is a fact. */
const commands = 1;

interface Churn {
  readonly facts: number;
  readonly seconds: number;
  readonly leaderSyncs: number;
  /** Of the follower that synced most. */
  readonly followerSyncs: number;
}

async function churn(trial: Trial): Promise<Churn> {
  const [warmUp, count] = [trial.size(4000, 200), trial.size(16_000, 1000)];
  await using cluster = await XceCluster.start(trial);
  await using writer = await cluster.writer();
  await using fleet = await Fleet.start(cluster, trial.size(100, 20));
  await writeMany(writer, warmUp);
  await untilIdle(writer.client);
  await buildBacklog(writer, count);

  const leader = await cluster.leader();
  const leaderFirst = [leader, ...cluster.servers.filter((server) => server !== leader)];
  const syncCounts = (): Promise<number[]> =>
    Promise.all(leaderFirst.map(async (server) => (await server.telemetry()).fsyncLatency.count));
  const [before, syncsBefore] = [await leader.status(), await syncCounts()];
  const restarting = setInterval(() => fleet.restartNext(), restartEveryMs);
  const seconds = await secondsTaken(() => runBacklog(writer.client)).finally(() => clearInterval(restarting));
  const [after, syncsAfter] = [await leader.status(), await syncCounts()];
  await expectSucceeded(cluster, warmUp + count);

  const [leaderSyncs = 0, ...others] = syncsAfter.map((syncs, index) => syncs - (syncsBefore[index] ?? 0));
  const facts = after.committedLsn - before.committedLsn - commands;
  return { facts, seconds, leaderSyncs, followerSyncs: Math.max(...others) };
}

function describe({ facts, leaderSyncs, followerSyncs }: Omit<Churn, 'seconds'>): string {
  const syncs = `${rounded(leaderSyncs)} fsyncs on the leader and ${rounded(followerSyncs)} on the busier follower`;
  return `${rounded(facts)} facts took ${syncs}`;
}

export const facts: Measure = {
  name: 'facts',
  async run(trial) {
    const rounds: Churn[] = [];
    for (const round of trial.rounds()) {
      const result = await churn(trial);
      rounds.push(result);
      trial.progress(`round ${round}: ${rounded(result.facts / result.seconds)}/s; ${describe(result)}`);
    }
    const middle = (figure: keyof Churn): number => median(rounds.map((round) => round[figure]));
    return [
      {
        title: 'Facts committed under worker churn',
        unit: '/s',
        samples: rounds.map((round) => round.facts / round.seconds),
      },
      {
        title: "Facts in each of the leader's fsyncs",
        unit: '',
        samples: rounds.map((round) => round.facts / round.leaderSyncs),
        notes: [
          describe({
            facts: middle('facts'),
            leaderSyncs: middle('leaderSyncs'),
            followerSyncs: middle('followerSyncs'),
          }),
        ],
      },
    ];
  },
};
