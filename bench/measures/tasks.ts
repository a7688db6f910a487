import { secondsTaken } from '../load/stopwatch.js';
import { atLeast, atMost } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { etcd } from '../systems/etcd.js';
import { withFleet, type Site } from '../systems/site.js';
import type { Measure, Trial } from '../trial.js';
import { describeLoad, throughClients } from './submit.js';

interface Run {
  readonly perSecond: number;
  /** Of the three controllers together, for each task. */
  readonly cpuMicroseconds: number;
  readonly peakMiB: number;
}

/** From the submit of an array to its end. */
async function runArray({ cluster, writer: { client } }: Site, count: number): Promise<Run> {
  const cpu = (): number => cluster.servers.reduce((sum, server) => sum + server.cpuMicroseconds(), 0);
  const cpuBefore = cpu();
  const seconds = await secondsTaken(async () => {
    const { id } = await client.submit({ command: ['/bin/true'], array: { range: `1-${count}` } });
    const { state, reason, message } = await client.wait(id);
    if (state !== 'done') throw new Error(`an array of ${count} tasks is ${state} (${reason}): ${message}`);
  });
  return {
    perSecond: count / seconds,
    cpuMicroseconds: (cpu() - cpuBefore) / count,
    peakMiB: Math.max(...cluster.servers.map((server) => server.peakRssMiB())),
  };
}

function describeRun({ perSecond, cpuMicroseconds, peakMiB }: Run): string {
  return `${rounded(perSecond)}/s, ${rounded(cpuMicroseconds)} µs of server CPU a task, ${rounded(peakMiB)} MiB`;
}

function workerCount(trial: Trial): number {
  return trial.size(500, 50);
}

/** On a new cluster, after a warm-up. */
function turn(trial: Trial, count: number): Promise<Run> {
  return withFleet(trial, workerCount(trial), async (site) => {
    await runArray(site, trial.size(20_000, 500));
    return await runArray(site, count);
  });
}

export const tasks: Measure = {
  name: 'tasks',
  async run(trial) {
    const skipped = trial.skips(etcd);
    const [runs, puts]: [Run[], number[]] = [[], []];
    for (const round of trial.rounds()) {
      const run = await turn(trial, trial.size(40_000, 1000));
      runs.push(run);
      trial.progress(`round ${round}, xce: ${describeRun(run)}`);
      if (skipped !== undefined) continue;
      const load = await throughClients.theirs(trial, 512);
      puts.push(load.perSecond);
      trial.progress(`round ${round}, etcd: ${describeLoad(load)}`);
    }
    return [
      {
        title: `Whole tasks on ${workerCount(trial)} workers`,
        unit: '/s',
        samples: runs.map(({ perSecond }) => perSecond),
        against: { label: 'puts to etcd', samples: puts },
        skipped,
        target: atLeast(1.25),
        notes: [`${rounded(median(runs.map((run) => run.cpuMicroseconds)))} µs of server CPU a task`],
      },
    ];
  },
};

export const array: Measure = {
  name: 'array',
  async run(trial) {
    const count = trial.size(1_000_000, 5000);
    const [tenths, wholes]: [Run[], Run[]] = [[], []];
    for (const round of trial.rounds(1)) {
      const [tenth, whole] = [await turn(trial, count / 10), await turn(trial, count)];
      tenths.push(tenth);
      wholes.push(whole);
      trial.progress(`round ${round}: ${describeRun(whole)}; a tenth: ${describeRun(tenth)}`);
    }
    return [
      {
        title: `Peak memory of a controller, an array of ${rounded(count)}`,
        unit: ' MiB',
        samples: wholes.map(({ peakMiB }) => peakMiB),
        target: atMost(400),
      },
      {
        title: `Tasks of an array of ${rounded(count)}`,
        unit: '/s',
        samples: wholes.map(({ perSecond }) => perSecond),
        against: { label: `of ${rounded(count / 10)}`, samples: tenths.map(({ perSecond }) => perSecond) },
        target: atLeast(0.7),
      },
    ];
  },
};
