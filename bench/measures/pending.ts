import { timeLoad, warmUp } from '../load/closed-loop.js';
import { atMost } from '../report/result.js';
import { rounded } from '../report/statistics.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';

const vcpus = 8;
const [few, many] = [64, 8192];
const sampleEveryMs = 100;

/** A leader admits calls a slice at a time, so fewer are registered than are in flight. */
async function clusterCost(trial: Trial, inFlight: number, pendingSeen: number[]): Promise<number> {
  await using cluster = await XceCluster.start(trial, ['--vcpus', String(vcpus)]);
  await using writer = await cluster.writer();
  const leader = await cluster.leader();
  await warmUp(trial, writer, inFlight);
  const sampling = setInterval(() => {
    leader.status().then(
      ({ pendingCommits }) => pendingSeen.push(pendingCommits),
      () => {},
    );
  }, sampleEveryMs);
  const load = await timeLoad(trial, cluster, writer, inFlight).finally(() => clearInterval(sampling));
  return load.cpuMicroseconds;
}

export const pending: Measure = {
  name: 'pending',
  async run(trial) {
    const [withFew, withMany, seen]: [number[], number[], number[]] = [[], [], []];
    for (const round of trial.rounds()) {
      const [low, high] = [await clusterCost(trial, few, seen), await clusterCost(trial, many, seen)];
      withFew.push(low);
      withMany.push(high);
      trial.progress(`round ${round}: ${rounded(high)} µs, and ${rounded(low)} µs with ${few}`);
    }
    return [
      {
        title: `Server CPU a submit, ${rounded(many)} in flight`,
        unit: ' µs',
        samples: withMany,
        against: { label: `with ${few}`, samples: withFew },
        target: atMost(1.5),
        notes: [`the most registrations seen pending was ${rounded(Math.max(0, ...seen))}`],
      },
    ];
  },
};
