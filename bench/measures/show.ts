import { execFileSync } from 'node:child_process';
import { secondsTaken } from '../load/stopwatch.js';
import { atMost } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { newJob, XceCluster } from '../systems/xce.js';
import type { Measure } from '../trial.js';

export const show: Measure = {
  name: 'show',
  async run(trial) {
    await using cluster = await XceCluster.start(trial);
    await using writer = await cluster.writer();
    const { id } = await writer.client.submit(newJob());
    const msOfNode = async (...args: string[]): Promise<number> =>
      1000 * (await secondsTaken(() => execFileSync(process.execPath, args, { env: cluster.env })));
    const timePair = async (): Promise<{ shown: number; bare: number }> => ({
      shown: await msOfNode(cluster.executable, 'show', id),
      bare: await msOfNode('-e', '0'),
    });

    await timePair();
    const [shown, bare]: [number[], number[]] = [[], []];
    for (const round of trial.rounds()) {
      const pairs = [];
      while (pairs.length < trial.size(15, 3)) pairs.push(await timePair());
      const [ours, nodes] = [median(pairs.map((pair) => pair.shown)), median(pairs.map((pair) => pair.bare))];
      shown.push(ours);
      bare.push(nodes);
      trial.progress(`round ${round}: ${rounded(ours)} ms, and ${rounded(nodes)} ms for node -e 0`);
    }
    const against = { label: 'node -e 0', samples: bare };
    return [{ title: 'xce show ID, the whole process', unit: ' ms', samples: shown, against, target: atMost(2) }];
  },
};
