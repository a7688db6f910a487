import { setTimeout as sleep } from 'node:timers/promises';
import { defaultSettings } from '../../src/actors/settings.js';
import type { Client } from '../../src/client/index.js';
import { messageOf } from '../../src/protocol/errors.js';
import { limits } from '../../src/protocol/limits.js';
import { buildBlockedBacklog } from '../load/backlog.js';
import {
  crowdedFrame,
  millionLines,
  submitBothWays,
  submitOverHttp,
  submitOverSocket,
  untilKnown,
  worstRequests,
  type Door,
  type Verdict,
} from '../load/worst-requests.js';
import { atMost, type Row } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { Fleet } from '../systems/fleet.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';

const { electionTimeoutMs } = defaultSettings;
const targetPercent = 25;
/** Replicating and applying go on after the answer, and the delay is sampled every 20 ms. */
const aftermathMs = 300;
const patienceMs = 60_000;

/** A fresh cluster. */
interface Site {
  readonly trial: Trial;
  readonly cluster: XceCluster;
  readonly client: Client;
  readonly door: Door;
  /** Fake workers whose jobs never end. They stop with the cluster. */
  startFleet(size: number, cpus?: number): Promise<Fleet>;
}

interface Case {
  readonly title: string;
  /** Elections that the case itself calls for. */
  readonly elections?: number;
  /** Gets ready, and returns the part that is measured. */
  prepare(site: Site): Promise<() => Promise<unknown>> | (() => Promise<unknown>);
}

function expectVerdicts(verdicts: readonly Verdict[], ...allowed: Verdict[]): void {
  const wrong = verdicts.find((verdict) => !allowed.includes(verdict));
  if (wrong) throw new Error(`the answer was ${wrong}, not ${allowed.join(' or ')}`);
}

async function submitMillion({ door }: Site): Promise<void> {
  expectVerdicts([await untilKnown(() => submitOverHttp(door, millionLines(), 'million'))], 'accepted');
}

function afterMillion(title: string, act: (site: Site) => Promise<unknown>): Case {
  return {
    title,
    async prepare(site) {
      await submitMillion(site);
      return () => act(site);
    },
  };
}

async function readBackup({ client }: Site): Promise<void> {
  let piece = await client.call('readBackup', {});
  for (let index = 1; !piece.isLast; index++) piece = await client.call('readBackup', { handle: piece.handle, index });
}

async function blockJobs({ trial, client, startFleet }: Site): Promise<{ fleet: Fleet; size: number }> {
  const size = trial.size(2000, 50);
  const fleet = await startFleet(size);
  await buildBlockedBacklog(client, fleet, trial.size(1000, 50));
  return { fleet, size };
}

const cases: readonly Case[] = [
  ...worstRequests.map(({ title, verdict, text }): Case => ({
    title: `${title}, by HTTP and WebSocket`,
    prepare:
      ({ door }) =>
      async () =>
        expectVerdicts(await submitBothWays(door, text()), verdict),
  })),
  {
    title: 'a frame of 8,000 invalid calls',
    prepare:
      ({ door }) =>
      async () =>
        expectVerdicts(await submitOverSocket(door, crowdedFrame()), 'invalid'),
  },
  {
    title: '64 invalid bodies of 16 MiB at once',
    prepare({ door, trial }) {
      const body = Buffer.from(millionLines().replace('"true"', '1'));
      const send = (): Promise<Verdict>[] =>
        Array.from({ length: trial.size(64, 4) }, () => submitOverHttp(door, body));
      return async () => expectVerdicts(await Promise.all(send()), 'invalid', 'not_ready');
    },
  },
  afterMillion('a million lines again, under the same key', submitMillion),
  afterMillion('listing the job and tasks of a million lines', async ({ client }) => {
    await client.listJobs({ limit: limits.pageSize });
    for (const after of [undefined, '1_999000'])
      await client.call('listTasks', { id: '1', limit: limits.pageSize, after });
  }),
  afterMillion('a backup of a million lines', readBackup),
  {
    title: 'an array with a 950 KB script, on 384 CPUs',
    async prepare({ trial, client, startFleet }) {
      const cpus = trial.size(384, 16);
      const fleet = await startFleet(1, cpus);
      return async () => {
        await client.submit({ script: '#'.repeat(950_000), array: { range: `1-${cpus}` } });
        await until('every task to start', () => fleet.heldJobs >= cpus, { deadlineMs: patienceMs });
      };
    },
  },
  {
    title: 'a change of leader, with 2,000 workers and 1,000 kinds of blocked job',
    elections: 1,
    async prepare(site) {
      const { fleet, size } = await blockJobs(site);
      return async () => {
        const { term } = await (await site.cluster.leader()).status();
        await site.client.call('transferLeadership', {});
        await until('the workers to rejoin', () => fleet.joinedAfter(term) === size, { deadlineMs: patienceMs });
      };
    },
  },
  {
    title: 'listing 1,000 blocked jobs, with 2,000 workers',
    async prepare(site) {
      await blockJobs(site);
      return () => site.client.listJobs({ state: 'pending', limit: limits.pageSize });
    },
  },
];

interface Outcome {
  readonly stallMs: number;
  readonly elections: number;
  readonly peakMiB: number;
  readonly failure: string | undefined;
}

class Fleets implements AsyncDisposable {
  private readonly started: Fleet[] = [];

  constructor(private readonly cluster: XceCluster) {}

  async start(size: number, cpus?: number): Promise<Fleet> {
    const fleet = await Fleet.start(this.cluster, size, cpus);
    this.started.push(fleet);
    fleet.holdJobs();
    return fleet;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.started.map((fleet) => fleet[Symbol.asyncDispose]()));
  }
}

async function runCase(trial: Trial, { prepare, elections = 0 }: Case): Promise<Outcome> {
  await using cluster = await XceCluster.start(trial);
  await using writer = await cluster.writer();
  await using fleets = new Fleets(cluster);
  const startFleet: Site['startFleet'] = (size, cpus) => fleets.start(size, cpus);
  const door = { address: (await cluster.leader()).address, token: cluster.token };
  const act = await prepare({ trial, cluster, client: writer.client, door, startFleet });
  await sleep(aftermathMs);
  const first = await cluster.leader();
  const { term } = await first.status();
  await Promise.all(cluster.servers.map((server) => server.longestStallMs()));

  // A case that breaks the cluster still has a stall to report.
  const failure = await act().then(() => undefined, messageOf);
  await sleep(aftermathMs);
  const last = await cluster.leader();
  const terms = (await last.status()).term - term;
  // After an unplanned election, any of them may have led.
  const leaders = terms > elections ? cluster.servers : [...new Set([first, last])];
  const stallMs = Math.max(...(await Promise.all(leaders.map((server) => server.longestStallMs()))));
  return { stallMs, elections: terms - elections, peakMiB: first.peakRssMiB(), failure };
}

export const stalls: Measure = {
  name: 'stalls',
  async run(trial) {
    const rows: Row[] = [];
    const all: Outcome[] = [];
    for (const each of cases.filter(({ title }) => title.includes(process.env.ONLY ?? ''))) {
      const outcomes = [];
      for (const round of trial.rounds(1)) {
        const outcome = await runCase(trial, each);
        outcomes.push(outcome);
        trial.progress(`round ${round}, ${each.title}: ${rounded(outcome.stallMs)} ms, ${outcome.elections} elections`);
      }
      all.push(...outcomes);
      const elections = outcomes.reduce((sum, outcome) => sum + outcome.elections, 0);
      rows.push({
        title: `Leader's longest stall: ${each.title}`,
        unit: '% of the election timeout',
        samples: outcomes.map(({ stallMs }) => (100 * stallMs) / electionTimeoutMs),
        target: atMost(targetPercent),
        notes: [
          `${elections} elections, and a peak of ${rounded(median(outcomes.map(({ peakMiB }) => peakMiB)))} MiB`,
          ...outcomes.flatMap(({ failure }) => (failure === undefined ? [] : [`failed: ${failure}`])),
        ],
      });
    }
    const elections = all.reduce((sum, outcome) => sum + outcome.elections, 0);
    const failures = all.filter(({ failure }) => failure !== undefined).length;
    return [
      ...rows,
      { title: 'Elections caused by those inputs', unit: '', samples: [elections], target: atMost(0) },
      { title: 'Wrong or missing answers to those inputs', unit: '', samples: [failures], target: atMost(0) },
    ];
  },
};
