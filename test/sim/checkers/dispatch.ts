// Holds what passes between leaders and workers, and what workers really run, against the committed history.
import type { JobSpec } from '../../../src/protocol/jobs.js';
import type { SimCluster } from '../cluster.js';
import { policy } from '../policy.js';
import type { Fields, History, Identity } from './history.js';
import type { Report } from './report.js';

interface Launch {
  id: string;
  attempt: number;
  name: string;
  gpus: number[];
  workers: string[];
}

/** An attempt's share of one worker. The rest is known once it has been launched. */
interface Share extends Identity {
  name: string;
  spec?: JobSpec;
  gpus?: number[];
  isFirst?: boolean;
}

interface WorkerMessage {
  type: string;
  launch?: Launch;
  facts?: Fields[];
}

const nameOf = ({ id, attempt }: Pick<Fields, 'id' | 'attempt'>) => `${id}.${attempt}`;

export class DispatchChecker {
  /** Committed assignments that no committed entry has ended. Apply may have turned some down. */
  private readonly open = new Map<string, Share>();
  private readonly assigned = new Set<string>();
  private readonly committedFacts = new Map<string, string[]>();
  private readonly lastReports = new Map<string, string[]>();

  constructor(
    history: History,
    private readonly report: Report,
    private readonly workerCpus: number,
    private readonly specOf: (name: string) => JobSpec,
  ) {
    history.listeners.push((fields) => this.committed(fields));
  }

  sent(from: string, to: string, { type, launch, facts }: WorkerMessage) {
    if (facts)
      this.lastReports.set(
        `${from}>${to}`,
        facts.map((fact) => `${fact.type} ${nameOf(fact)}`),
      );
    if (type === 'applied') this.checkApplied(to, this.lastReports.get(`${to}>${from}`) ?? []);
    if (type === 'launch') this.checkLaunch(from, to, launch!);
  }

  checkExecutions({ executions, deliveries }: SimCluster) {
    const names = [...executions.map((execution) => `attempt ${nameOf(execution)}`), ...deliveries];
    const twice = names.find((name, index) => names.indexOf(name) !== index);
    this.report.require(twice === undefined, `${twice} came twice`);
  }

  private checkLaunch(from: string, to: string, launch: Launch) {
    const { report } = this;
    const [name, spec, [first, ...others]] = [nameOf(launch), this.specOf(launch.name), launch.workers];
    report.require(this.assigned.has(`${name} ${to}`), `${from} launched ${name} before its assignment committed`);
    report.require(new Set(launch.workers).size === (spec.nodes ?? 1), `${name} got only some of its workers`);
    const unready = others.find((worker) => !this.committedFacts.get(worker)?.includes(`jobStart ${name}`));
    report.require(
      to !== first || !unready,
      `${from} launched the command of ${name} before ${unready} held its share`,
    );
    if (to === first && others.length > 0) report.count('branch gang');

    const share = this.open.get(`${name} ${to}`);
    if (!share) return;
    const shares = [...this.open.values()];
    const gpus = shares.flatMap((other) => (other !== share && other.worker === to && other.gpus) || []);
    report.require(!launch.gpus.some((gpu) => gpus.includes(gpu)), `${from} gave ${name} a GPU in use`);
    Object.assign(share, { spec, gpus: launch.gpus, isFirst: to === first });
    const sum = (of: (share: Share & { spec: JobSpec }) => number | false | undefined) =>
      shares.reduce((total, { spec, ...rest }) => total + ((spec && of({ spec, ...rest })) || 0), 0);
    report.require(
      sum(({ worker, spec }) => worker === to && (spec.exclusive ? this.workerCpus : spec.cpus)) <= this.workerCpus,
      `${from} gave ${name} a slot that no committed entry had freed`,
    );
    report.require(
      sum(({ spec, isFirst }) => isFirst && spec.resources?.seats) <= policy.seats,
      `${name} overdrew a pool`,
    );
    report.require(
      sum(({ spec }) => spec.queue === 'urgent' && spec.cpus) <= policy.urgent.maxCpusPerOwner,
      `${name} took its owner past her limit`,
    );
  }

  private committed({ type, assignments = [], worker, incarnation, ...fields }: Fields) {
    for (const assignment of assignments) {
      const name = nameOf(assignment);
      for (const { worker, incarnation } of [assignment, ...(assignment.others ?? [])]) {
        this.assigned.add(`${name} ${worker}`);
        this.open.set(`${name} ${worker}`, { name, worker, incarnation });
      }
    }
    if (worker === undefined) return;
    this.committedFacts.set(worker, [...(this.committedFacts.get(worker) ?? []), `${type} ${nameOf(fields)}`]);
    for (const [key, held] of this.open) {
      if (held.worker !== worker) continue;
      const isSame = held.incarnation === incarnation;
      const hasEnded = (type === 'jobFinish' || type === 'jobFail') && held.name === nameOf(fields);
      if (isSame ? hasEnded || type === 'workerLost' : type === 'workerJoin') this.open.delete(key);
    }
  }

  /** However long they were retained, a report's facts commit in its order, and before the worker is told so. */
  private checkApplied(worker: string, reported: string[]) {
    const committed = (this.committedFacts.get(worker) ?? []).slice(-reported.length);
    this.report.require(
      committed.join() === reported.join(),
      `${worker} reported ${reported.join()}, and was told so of ${committed.join()}`,
    );
  }
}
