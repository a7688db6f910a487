// One seed picks the sizes, the faults and the schedule, and always replays to the same trace.
import { crc32 } from 'node:zlib';
import { ConsensusChecker } from './checkers/consensus.js';
import { DispatchChecker } from './checkers/dispatch.js';
import { History } from './checkers/history.js';
import { LimitsChecker } from './checkers/limits.js';
import { Report } from './checkers/report.js';
import { SimCluster } from './cluster.js';
import { Faults } from './faults.js';
import { SimRandom } from './random.js';
import { Workload } from './workload.js';

const workerCpus = 3;
const healingMs = 120_000;

const rareMessages = [
  'mismatch',
  'offer',
  'staleTerm',
  'takeOver',
  'notMember',
  'snapshotInstalled',
  'snapshotRejected',
];
const rareLines = {
  election: /^elected leader/,
  'step-down': /stepping down/,
  'torn tail': /is TRUNCATED/,
  'corrupt log': /fenced: the log is CORRUPT/,
  'divergent state': /fenced: the state is DIVERGENT/,
  'failed disk': /fenced: its disk failed/,
  replacement: /has replaced this member/,
  compaction: /compacted the log/,
  'old retained facts': /retained facts/,
  'worker out': /^a worker is out/,
  'full cluster': /^refusing requests/,
  'lost worker': /is lost$/,
};

/** The answers that show each way in which a registration can resolve. */
export const outcomeAnswers = ['ok', 'commit_timeout', 'demoted', 'truncated', 'quorum_lost'].map(
  (code) => `answer ${code}`,
);

export function runSeed(seed: number) {
  const run = new Run(seed);
  try {
    run.withFaults();
    run.healed();
  } catch (error) {
    run.report.violation(error instanceof Error ? (error.stack ?? error.message) : String(error));
  }
  return run.conclude();
}

class Run {
  readonly report = new Report();
  private readonly random: SimRandom;
  private readonly cluster: SimCluster;
  private readonly workload: Workload;
  private readonly faults: Faults;
  private readonly dispatch: DispatchChecker;
  private readonly limits: LimitsChecker;
  private trace = 0;

  constructor(private readonly seed: number) {
    const random = (this.random = new SimRandom(~seed));
    const settings = {
      snapshotEvery: random.pick([null, 15, 60]),
      workerGraceMs: random.pick([1500, 4000, 30_000]),
      retentionMs: random.pick([1000, 3_600_000, 3_600_000]),
      knownLevel: random.pick([1, 2, 2]),
      maxJobs: random.pick([12, 2_000_000, 2_000_000, 2_000_000]),
      // Virtual time stands still within a task, so only this makes work pause.
      sliceMs: random.pick([0, 4]),
    };
    const cluster = (this.cluster = new SimCluster({ seed, size: random.pick([1, 3, 3, 3, 5]), settings }));
    const history = new History();
    const consensus = new ConsensusChecker(history, this.report);
    this.workload = new Workload(cluster, random.fork(), history, this.report, () => this.faults.hasLostTime);
    this.faults = new Faults(cluster, random.fork(), this.report);
    if (settings.knownLevel === 2) for (const { name } of cluster.nodes) this.faults.upgraded.add(name);
    this.limits = new LimitsChecker(cluster, this.faults, history, this.report);
    const specOf = (name: string) => this.workload.submissions.get(name)!.spec;
    this.dispatch = new DispatchChecker(history, this.report, workerCpus, specOf);

    cluster.onStart = (node) => consensus.started(node);
    cluster.onStep = (node) => {
      consensus.stepped(node);
      this.limits.stepped(node);
    };
    cluster.onCall = (node) => consensus.admitting(node);
    const nameOf = (host: string) => cluster.workers.find((worker) => worker.host === host)?.name ?? host;
    cluster.network.onSend = (from, to, channel, text) => {
      const line = channel === 'peer' ? text.slice(0, text.indexOf('\n')) : text;
      const message = JSON.parse(line);
      this.trace = crc32(`${cluster.time.now} ${from} ${to} ${line}`, this.trace);
      if (rareMessages.includes(message.type)) this.report.count(`branch ${message.type}`);
      if (channel === 'worker') this.dispatch.sent(nameOf(from), nameOf(to), message);
      else
        consensus.sent(
          cluster.nodes.find(({ name }) => name === from)!,
          message,
        );
    };
  }

  /** Each run has only some kinds of fault, so that those it has come often enough to meet. */
  withFaults() {
    const { cluster, random, faults, workload } = this;
    const kinds = Object.keys(faults.kinds).filter(() => random.chance(0.35));
    const faultEveryMs = random.pick([150, 400, 1000]);
    const actEveryMs = random.pick([80, 250]);
    for (const node of cluster.nodes) node.start();
    for (let count = random.pick([1, 2, 2]); count > 0; count--) cluster.addWorker({ cpus: workerCpus }).start();

    const endsAt = random.between(2000, 7000);
    const repeat = (everyMs: number, task: () => void) =>
      cluster.time.after(random.between(0, 2 * everyMs), () => {
        if (cluster.time.now >= endsAt) return;
        task();
        repeat(everyMs, task);
      });
    repeat(actEveryMs, () => workload.act());
    if (faults.upgraded.size === 0) repeat(500, () => faults.upgradeSome());
    repeat(faultEveryMs, () => {
      // A fault tells most when it meets a commit on its way.
      for (let count = random.below(3); count > 0; count--) workload.submit();
      cluster.time.after(random.between(0, 4), () => {
        if (cluster.time.now < endsAt && kinds.length > 0) faults.inject(random.pick(kinds));
      });
    });
    while (cluster.time.now < endsAt && this.report.violations.length === 0) cluster.advance(100);
  }

  /** Once the faults end, every call must be answered, every job must end and every member must agree. */
  healed() {
    const { cluster, faults, workload } = this;
    if (this.report.violations.length > 0) return;
    faults.endAll();
    const deadline = cluster.time.now + healingMs;
    const poll = (what: string, isDone: () => unknown) => {
      for (; !isDone(); cluster.advance(100)) {
        if (cluster.time.now > deadline)
          throw new Error(
            `no sign of ${what}: ${JSON.stringify(
              cluster.nodes.map((node) => node.isUp && node.status),
              null,
              1,
            )}`,
          );
      }
    };
    // A full cluster answers a submit only once jobs have ended.
    poll('every answer, and the end of every job', () => {
      const isAnswered = workload.isAnswered && !faults.isChangingMembers;
      return cluster.findLeader()?.status.ready && workload.unblock() && isAnswered;
    });
    const members = cluster.leader().status.members.map(({ id }) => id);
    cluster.settle(cluster.nodes.filter(({ name }) => members.includes(name)));
    workload.checkFinal();
    this.limits.checkUsage(cluster.workers.length * workerCpus);
  }

  conclude() {
    const { cluster, report, faults, seed, trace } = this;
    this.dispatch.checkExecutions(cluster);
    for (const name of cluster.deliveries) report.count(`${name.split(' ')[0]}s delivered`);
    report.count('executions', cluster.executions.length);
    for (const { host, level, message, fields } of cluster.log) {
      for (const [name, pattern] of Object.entries(rareLines))
        if (pattern.test(message)) report.count(`branch ${name}`);
      const isExpectedFence =
        faults.excused.has(host) && /fenced: (the log is CORRUPT|the state is DIVERGENT|its disk failed)/.test(message);
      if (level === 'error' && !isExpectedFence && !/another worker is using the name/.test(message)) {
        report.violation(`${host} logged: ${message} ${(fields as { err?: Error }).err?.stack ?? ''}`);
      }
    }
    return { seed, trace, counts: report.counts, violations: report.violations };
  }
}
