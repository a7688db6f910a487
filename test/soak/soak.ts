// One run: load and faults, then a healed phase in which everything must finish, then the evidence.
import { connect, type Client } from '../../src/client/index.js';
import { hasEnded } from '../../src/protocol/job-states.js';
import type { Job } from '../../src/protocol/jobs.js';
import { SimRandom } from '../sim/random.js';
import { eventually } from '../support/eventually.js';
import { workerCpus, type Cluster } from './cluster.js';
import type { Evidence } from './evidence.js';
import { Faults } from './faults.js';
import { archiveSegments, readHistory } from './history.js';
import { Load } from './load.js';
import { controllers, daemons } from './network.js';
import { Readers } from './readers.js';

/** A segment lasts for two snapshots, which is seconds. */
const archiveEveryMs = 200;
/** A leader whose own clock is wrong reads a peer's, and is off by at most half of that round trip. */
const maxClockErrorMs = 2500;
const routineLine = /^\{.*"level":("(debug|info|warn)"|[1-4]0\b)/;

async function allJobs(client: Client) {
  const jobs: Job[] = [];
  const withTasks = async (job: Job) => [job, ...(job.array ? (await client.listTasks(job.id)).jobs : [])];
  for (let after: string | undefined; ;) {
    const page = await client.listJobs({ limit: 1000, after });
    jobs.push(...(await Promise.all(page.jobs.map(withTasks))).flat());
    if (page.next === null) return jobs;
    after = page.next;
  }
}

/** Waits until every job and attempt has ended, and every member has applied the same entries. */
function finalState(cluster: Cluster, client: Client) {
  const probe = async () => {
    const { queues } = await client.listQueues();
    if (queues.some(({ pending, running }) => pending + running > 0)) throw new Error(JSON.stringify(queues));
    const jobs = await allJobs(client);
    const busy = jobs.find(({ state, attempts }) => !hasEnded(state) || attempts.at(-1)?.finishedAt === null);
    if (busy) throw new Error(`job ${busy.id} is ${busy.state}`);
    const members = await Promise.all(controllers.map((name) => cluster.status(name)));
    const lsns = members.flatMap(({ lastLsn, appliedLsn }) => [lastLsn, appliedLsn]);
    if (new Set(lsns).size > 1) throw new Error(`the last and applied LSNs are ${lsns.join()}`);
    return { jobs, members };
  };
  return eventually('everything to finish', probe, 120_000);
}

export async function soak(cluster: Cluster, minutes: number, seed: number, say: (text: string) => void) {
  await cluster.open();
  const dataDirs = controllers.map((name) => cluster.dataDir(name));
  const archiving = setInterval(() => dataDirs.forEach(archiveSegments), archiveEveryMs);
  const access = { controllers: cluster.addresses, token: cluster.token };
  const [patient, hasty] = [await connect(access), await connect({ ...access, retryForMs: 0 })];
  const random = new SimRandom(seed);
  const load = new Load(cluster, { patient, hasty }, random.fork());
  const faults = new Faults(cluster, load, random.fork(), say);
  const readers = new Readers(cluster, patient);
  void readers.run();

  await load.open();
  const untilMs = Date.now() + minutes * 60_000;
  await Promise.all([load.run(untilMs), faults.run(untilMs)]);
  say('healed');
  await cluster.settled();
  await load.answered();
  const { jobs, members } = await finalState(cluster, patient);
  // The last watermark reaches the disk a moment later.
  const history = await eventually('the whole log', () => readHistory(dataDirs, members[0]!.appliedLsn), 10_000);
  await eventually('the readers to reach the last event', () => readers.haveReached(history.events.at(-1)!.lsn));
  clearInterval(archiving);

  const logLines = daemons.flatMap((name) => cluster.logLines(name));
  const alarmsOf = (name: string) => {
    const wasFull = faults.fullDisks.some((spell) => spell.name === name);
    return cluster.logLines(name).filter((line) => !routineLine.test(line) && !(wasFull && line.includes('ENOSPC')));
  };
  const evidence: Evidence = {
    workerCpus,
    clockErrorMs: cluster.hosts ? maxClockErrorMs : 0,
    submissions: load.submissions,
    markers: load.markers(),
    ranks: load.ranks(),
    stretches: readers.stretches,
    outages: faults.outages,
    workerLosses: faults.workerLosses,
    fullDisks: faults.fullDisks,
    history,
    jobs,
    members,
    alarms: [...cluster.crashes, ...daemons.flatMap(alarmsOf)],
  };
  return { evidence, faults, logLines };
}
