import { execFileSync } from 'node:child_process';
import { expectSucceeded, untilIdle } from '../load/backlog.js';
import { writeMany } from '../load/closed-loop.js';
import { secondsTaken } from '../load/stopwatch.js';
import { atLeast } from '../report/result.js';
import { rounded } from '../report/statistics.js';
import { slurm, SlurmCluster } from '../systems/slurm.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';

const cpus = 8;

/** V8 has compiled all of a job's path only after some 6,000 jobs, and the rate rises by a third until then. */
const xceWarmUpBatches = 4;

/** From the first submit to the last end, after a warm-up. */
async function jobsPerSecond(count: number, run: (count: number) => unknown, warmUpBatches = 1): Promise<number> {
  for (let batch = 0; batch < warmUpBatches; batch++) await run(count);
  return count / (await secondsTaken(() => run(count)));
}

async function xceTurn(trial: Trial): Promise<number> {
  const count = trial.size(2000, 100);
  await using cluster = await XceCluster.start(trial);
  await using writer = await cluster.writer();
  cluster.startWorker(cpus);
  await until('the worker to join', async () => (await writer.client.listWorkers()).workers.length > 0);
  const rate = await jobsPerSecond(
    count,
    (some) => writeMany(writer, some).then(() => untilIdle(writer.client)),
    xceWarmUpBatches,
  );
  await expectSucceeded(cluster, (xceWarmUpBatches + 1) * count);
  return rate;
}

async function slurmTurn(trial: Trial): Promise<number> {
  await using cluster = await SlurmCluster.start(trial, cpus);
  return await jobsPerSecond(trial.size(80, 40), (count) => cluster.runJobs(count));
}

function xargsTurn(trial: Trial): Promise<number> {
  return jobsPerSecond(trial.size(2000, 100), (count) =>
    execFileSync('xargs', [`-P${cpus}`, '-n1', '/bin/true'], { input: 'x\n'.repeat(count) }),
  );
}

export const jobs: Measure = {
  name: 'jobs',
  async run(trial) {
    const skipped = trial.skips(slurm);
    const ours = { label: 'xce', turn: xceTurn, samples: [] as number[] };
    const slurms = { label: slurm.name, turn: slurmTurn, samples: [] as number[] };
    const bare = { label: `xargs -P${cpus}`, turn: xargsTurn, samples: [] as number[] };
    for (const round of trial.rounds()) {
      for (const { label, turn, samples } of skipped === undefined ? [ours, slurms, bare] : [ours, bare]) {
        const rate = await turn(trial);
        samples.push(rate);
        trial.progress(`round ${round}, ${label}: ${rounded(rate)}/s`);
      }
    }
    const [title, unit, samples] = [`/bin/true jobs on ${cpus} CPUs`, '/s', ours.samples];
    return [
      { title: `${title}, beside Slurm`, unit, samples, against: slurms, skipped, target: atLeast(25) },
      { title: `${title}, beside xargs`, unit, samples, against: bare, target: atLeast(0.25) },
    ];
  },
};
