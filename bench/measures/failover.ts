import { setTimeout as sleep } from 'node:timers/promises';
import { writeMany } from '../load/closed-loop.js';
import { atMost, type Target } from '../report/result.js';
import { rounded } from '../report/statistics.js';
import type { Cluster, Writer } from '../systems/cluster.js';
import type { Daemon } from '../systems/daemon.js';
import { etcd, EtcdCluster } from '../systems/etcd.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure } from '../trial.js';
import { until } from '../until.js';

const newWriteEveryMs = 5;
const longestGapMs = 30_000;
const warmUpWrites = 500;
/** The wait before a fault is random, so that it falls anywhere between two heartbeats. */
const calmMs = { least: 300, spread: 200 };

interface Fault {
  readonly signal: NodeJS.Signals;
  undo(server: Daemon): Promise<void> | void;
}

/** Its writer knows all three servers, and is not told which is gone. */
type Survivor = Cluster & { writer(): Promise<Writer> };

/** New writes keep starting, so the time does not depend on how long a client waits for an old one. */
function msUntilConfirmed(writer: Writer): Promise<number> {
  const startedAt = performance.now();
  return new Promise((resolve, reject) => {
    const timer = setInterval(attempt, newWriteEveryMs);
    function attempt(): void {
      if (performance.now() - startedAt > longestGapMs) {
        clearInterval(timer);
        return reject(new Error(`no write was confirmed in ${longestGapMs / 1000} s`));
      }
      writer.write().then(
        () => {
          clearInterval(timer);
          resolve(performance.now() - startedAt);
        },
        () => {},
      );
    }
    attempt();
  });
}

async function gapMs(cluster: Survivor, fault: Fault): Promise<number> {
  await cluster.leader();
  await using writer = await cluster.writer();
  await until('writes to flow', () => writeMany(writer, warmUpWrites, 64).then(() => true));
  await sleep(calmMs.least + Math.random() * calmMs.spread);
  const leader = await cluster.leader();
  leader.signal(fault.signal);
  const gap = await msUntilConfirmed(writer);
  await fault.undo(leader);
  // The other system's turn must not share the cores with this one's recovery.
  await cluster.leader();
  return gap;
}

function failover(name: string, title: string, fault: Fault, target: Target): Measure {
  return {
    name,
    async run(trial) {
      const skipped = trial.skips(etcd);
      await using ourCluster = await XceCluster.start(trial);
      await using theirCluster = skipped === undefined ? await EtcdCluster.start(trial) : undefined;
      const us = { system: 'xce', cluster: ourCluster as Survivor, gaps: [] as number[] };
      const them = theirCluster && { system: etcd.name, cluster: theirCluster, gaps: [] as number[] };
      const sides = them ? [us, them] : [us];
      for (const round of trial.rounds(10)) {
        for (const { system, cluster, gaps } of sides) {
          const gap = await gapMs(cluster, fault);
          gaps.push(gap);
          trial.progress(`round ${round}, ${system}: ${rounded(gap)} ms`);
        }
      }
      const notes = sides.map(
        ({ system, gaps }) => `${system} from ${rounded(Math.min(...gaps))} to ${rounded(Math.max(...gaps))} ms`,
      );
      const against = { label: etcd.name, samples: them?.gaps ?? [] };
      return [{ title, unit: ' ms', samples: us.gaps, against, skipped, target, notes }];
    },
  };
}

const crash: Fault = {
  signal: 'SIGKILL',
  async undo(server) {
    await server.end();
    server.start();
  },
};
const freeze: Fault = { signal: 'SIGSTOP', undo: (server) => server.signal('SIGCONT') };

export const failoverMeasures = [
  failover('kill', 'No writes after kill -9 of the leader', crash, atMost(0.1)),
  failover('freeze', 'No writes after SIGSTOP of the leader', freeze, atMost(1)),
];
