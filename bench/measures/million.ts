import type { Client } from '../../src/client/index.js';
import { timeLoad, warmUp, writeMany } from '../load/closed-loop.js';
import { pagesOfJobs } from '../load/listing.js';
import { secondsTaken } from '../load/stopwatch.js';
import { atLeast, atMost } from '../report/result.js';
import { rounded } from '../report/statistics.js';
import { nth } from '../systems/cluster.js';
import { XceCluster, type ClientWriter, type Controller } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';
import { describeLoad, throughClients } from './submit.js';

const inFlight = 512;
const steps = 10;

/** One cluster that is filled a step at a time, and put to every use on the way. */
class Fill {
  /** What each step took to submit. */
  readonly stepSeconds: number[] = [];
  /** Of every controller process so far, those that were restarted included. */
  peakRssMiB = 0;

  constructor(
    private readonly trial: Trial,
    private readonly cluster: XceCluster,
    private readonly writer: ClientWriter,
    private readonly jobsPerStep: number,
  ) {}

  async reach(step: number): Promise<void> {
    while (this.stepSeconds.length < step) {
      const seconds = await secondsTaken(() => writeMany(this.writer, this.jobsPerStep, inFlight));
      this.stepSeconds.push(seconds);
      this.notePeaks();
      const progress = `${rounded(this.stepSeconds.length * this.jobsPerStep)} jobs`;
      this.trial.progress(`${progress}, ${rounded(this.jobsPerStep / seconds)}/s, ${rounded(this.peakRssMiB)} MiB`);
    }
  }

  /** Seconds from the start of a killed follower until it is CLEAN and has applied all that it had. */
  async restarts(): Promise<number[]> {
    const samples = [];
    for (const round of this.trial.rounds()) {
      const leader = await this.cluster.leader();
      const followers = this.cluster.servers.filter((server) => server !== leader);
      const follower = nth(followers, round % followers.length);
      const { appliedLsn } = await leader.status();
      await untilCaughtUp(follower, appliedLsn);
      this.notePeaks();
      await follower.end();
      const seconds = await secondsTaken(() => untilCaughtUp(follower.start(), appliedLsn));
      samples.push(seconds);
      this.trial.progress(`restart ${round}: ${rounded(seconds)} s`);
    }
    return samples;
  }

  /** Seconds for a fourth, empty controller to be sent the whole state. It is then removed again. */
  async catchUp(): Promise<number> {
    const { client } = this.writer;
    const leader = await this.cluster.leader();
    const newcomer = this.cluster.startNewcomer(leader);
    await until('the newcomer to listen', () => newcomer.status());
    const { appliedLsn } = await leader.status();
    const seconds = await secondsTaken(async () => {
      await client.addMember(newcomer.name, newcomer.address);
      await untilCaughtUp(newcomer, appliedLsn);
    });
    this.notePeaks(newcomer);
    await client.removeMember(newcomer.name);
    await newcomer.end();
    return seconds;
  }

  private notePeaks(...others: Controller[]): void {
    const peaks = [...this.cluster.servers, ...others].map((server) => server.peakRssMiB());
    this.peakRssMiB = Math.max(this.peakRssMiB, ...peaks);
  }
}

async function untilCaughtUp(controller: Controller, lsn: number): Promise<void> {
  await until(`${controller.name} to be CLEAN and up to date`, async () => {
    const { recovery, appliedLsn, fenced } = await controller.status();
    return recovery.state === 'CLEAN' && fenced === null && appliedLsn >= lsn;
  });
}

async function listAll(client: Client, expected: number): Promise<void> {
  let listed = 0;
  for await (const jobs of pagesOfJobs(client, 'pending')) listed += jobs.length;
  if (listed !== expected) throw new Error(`${expected} jobs were confirmed, but ${listed} are listed as pending`);
}

/** Submits a second, in turns with a new cluster. */
async function rates(
  trial: Trial,
  cluster: XceCluster,
  writer: ClientWriter,
): Promise<Record<'full' | 'empty', number[]>> {
  const [full, empty]: [number[], number[]] = [[], []];
  for (const round of trial.rounds()) {
    const onEmpty = await throughClients.ours(trial, inFlight);
    await warmUp(trial, writer, inFlight);
    const onFull = await timeLoad(trial, cluster, writer, inFlight);
    empty.push(onEmpty.perSecond);
    full.push(onFull.perSecond);
    trial.progress(`round ${round}, empty: ${describeLoad(onEmpty)}`);
    trial.progress(`round ${round}, full: ${describeLoad(onFull)}`);
  }
  return { full, empty };
}

export const million: Measure = {
  name: 'million',
  async run(trial) {
    const count = trial.size(1_000_000, 20_000);
    await using cluster = await XceCluster.start(trial);
    await using writer = await cluster.writer();
    const term = async (): Promise<number> => (await (await cluster.leader()).status()).term;
    const firstTerm = await term();

    const fill = new Fill(trial, cluster, writer, count / steps);
    await fill.reach(1);
    const smallRestarts = await fill.restarts();
    await fill.reach(steps);
    const listSeconds = await secondsTaken(() => listAll(writer.client, count));
    const largeRestarts = await fill.restarts();
    const catchUpSeconds = await fill.catchUp();
    const { full, empty } = await rates(trial, cluster, writer);
    const elections = (await term()) - firstTerm;

    const jobs = `${rounded(count)} jobs`;
    const stepRates = fill.stepSeconds.map((seconds) => rounded(count / steps / seconds));
    const submitSeconds = fill.stepSeconds.reduce((sum, seconds) => sum + seconds);
    const restart = { unit: ' s', samples: largeRestarts };
    return [
      { title: `Peak memory of a controller, ${jobs}`, unit: ' MiB', samples: [fill.peakRssMiB], target: atMost(1024) },
      {
        title: `Submits with ${jobs}`,
        unit: '/s',
        samples: full,
        against: { label: 'empty', samples: empty },
        target: atLeast(0.7),
        notes: [`each tenth of the fill ran at ${stepRates.join(' · ')} a second`],
      },
      {
        title: `Elections with ${jobs}`,
        unit: '',
        samples: [elections],
        target: atMost(0),
        notes: [`listing all took ${rounded(listSeconds)} s`, `a new member caught up in ${rounded(catchUpSeconds)} s`],
      },
      {
        ...restart,
        title: `Restart with ${jobs}, beside a tenth`,
        against: { label: `${rounded(count / steps)} jobs`, samples: smallRestarts },
        target: atMost(12),
      },
      {
        ...restart,
        title: `Restart with ${jobs}, beside their submits`,
        against: { label: 'submits', samples: [submitSeconds] },
        target: atMost(0.2),
      },
    ];
  },
};
