// Holds the committed history to the feature level, to true time and to the limit on records.
import type { SimCluster } from '../cluster.js';
import type { Faults } from '../faults.js';
import type { SimNode } from '../node.js';
import type { Fields, History } from './history.js';
import type { Report } from './report.js';

const hourMs = 3_600_000;
const ofLevel2 = ['moves', 'home', 'level', 'containment', 'byMs', 'preemptions', 'wasStopped'];
const typesOfLevel2 = ['jobSignal', 'jobRequeue', 'stepStart', 'poolSet'];

export class LimitsChecker {
  private level = 1;
  private members: string[] = [];

  constructor(
    private readonly cluster: SimCluster,
    private readonly faults: Faults,
    history: History,
    private readonly report: Report,
  ) {
    history.listeners.push((fields, lsn) => this.committed(fields, lsn));
  }

  stepped({ name, settings, controller: { state } }: SimNode) {
    const records = state.jobs.size + state.tasks.size;
    if (records > settings.maxJobs) this.report.violation(`${name} holds ${records} records, past --max-jobs`);
  }

  /** No job can have held a CPU for longer than the run has lasted. */
  checkUsage(cpus: number) {
    const { cluster, faults, report } = this;
    const heldMs = cluster.do('usage', {}).usage.reduce((sum, { cpuHours }) => sum + cpuHours * hourMs, 0);
    // Drifting clocks can disagree by some seconds, at each change of leader.
    const mostMs = cpus * (2 * cluster.time.now + 120_000);
    report.require(faults.hasLostTime || heldMs <= mostMs, `jobs were charged ${heldMs} ms of CPU`);
  }

  private committed(fields: Fields, lsn: number) {
    const { cluster, faults, report } = this;
    const { type, members, jobs = [], receipts = [] } = fields;
    if (members) this.members = members.map(({ name }) => name);
    if (type === 'clusterUpgrade') {
      const old = this.members.filter((name) => !faults.upgraded.has(name));
      report.require(old.length === 0, `the level rose though ${old.join()} never knew it`);
      if (this.level === 1 && lsn > 2) report.count('branch upgrade');
      this.level = 2;
    }
    const novelty = typesOfLevel2.includes(type) ? type : ofLevel2.find((field) => field in fields);
    if (fields.preemptions) report.count('branch preemption');
    report.require(this.level === 2 || novelty === undefined, `entry ${lsn} has ${novelty} at level 1`);
    if (novelty === 'moves' || novelty === 'byMs')
      report.count(`branch ${novelty === 'moves' ? 'move' : 'clock step'}`);

    // A run lasts minutes.
    const { retentionMs, maxJobs } = cluster.nodes[0]!.settings;
    const isTooSoon = receipts.length > 0 || (jobs.length > 0 && retentionMs >= hourMs && maxJobs > 1000);
    report.require(faults.hasLostTime || !isTooSoon, `entry ${lsn} purges what is not yet due`);
  }
}
