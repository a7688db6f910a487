import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expectSucceeded, untilIdle } from '../load/backlog.js';
import { writeMany } from '../load/closed-loop.js';
import { secondsTaken } from '../load/stopwatch.js';
import { atLeast, type Row, type Target } from '../report/result.js';
import { rounded } from '../report/statistics.js';
import type { Peer } from '../systems/peer.js';
import { slurm, SlurmCluster } from '../systems/slurm.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';

const cpus = 8;

/** V8 has compiled all of a job's path only after some 6,000 jobs, and the rate rises by a third until then. */
const xceWarmUpBatches = 4;

const parallel: Peer = {
  name: 'GNU parallel',
  programs: ['parallel'],
  version: () => execFileSync('parallel', ['--version'], { encoding: 'utf8' }),
};

interface Side {
  readonly label: string;
  turn(trial: Trial): Promise<number>;
  readonly skipped: string | undefined;
  readonly samples: number[];
}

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

function bareTurn(trial: Trial, command: string[], count: number): Promise<number> {
  const [program = '', ...args] = command;
  return jobsPerSecond(trial.size(count, 100), (some) => execFileSync(program, args, { input: 'x\n'.repeat(some) }));
}

const xargsTurn = (trial: Trial): Promise<number> => bareTurn(trial, ['xargs', `-P${cpus}`, '-n1', '/bin/true'], 2000);

const parallelTurn = (trial: Trial): Promise<number> =>
  bareTurn(trial, ['parallel', `-j${cpus}`, '--joblog', join(trial.plan.scratch, 'joblog'), '/bin/true'], 1000);

export const jobs: Measure = {
  name: 'jobs',
  async run(trial) {
    const side = (label: string, turn: typeof xceTurn, skipped?: string): Side => ({
      label,
      turn,
      skipped,
      samples: [],
    });
    const ours = side('xce', xceTurn);
    const slurms = side(slurm.name, slurmTurn, trial.skips(slurm));
    const bare = side(`xargs -P${cpus}`, xargsTurn);
    const logging = side(parallel.name, parallelTurn, trial.skips(parallel));
    for (const round of trial.rounds()) {
      for (const { label, turn, samples } of [ours, slurms, bare, logging].filter(
        ({ skipped }) => skipped === undefined,
      )) {
        const rate = await turn(trial);
        samples.push(rate);
        trial.progress(`round ${round}, ${label}: ${rounded(rate)}/s`);
      }
    }
    const beside = (name: string, { label, samples, skipped }: Side, target: Target): Row => ({
      title: `/bin/true jobs on ${cpus} CPUs, beside ${name}`,
      unit: '/s',
      samples: ours.samples,
      against: { label, samples },
      skipped,
      target,
    });
    return [
      beside('Slurm', slurms, atLeast(25)),
      beside('xargs', bare, atLeast(0.4)),
      beside('GNU parallel', logging, atLeast(1)),
    ];
  },
};
