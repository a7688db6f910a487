// Holds what passes between leaders and workers, and what workers really run, against the committed history.
import type { Execution } from '../cluster.js';
import type { Fields, History } from './history.js';
import type { Report } from './report.js';

interface WorkerMessage {
  type: string;
  launch?: { id: string; attempt: number; name: string; gpus: number[] };
  facts?: Fields[];
}

const nameOf = ({ id, attempt }: Pick<Fields, 'id' | 'attempt'>) => `${id}.${attempt}`;

export class DispatchChecker {
  /** Committed assignments that no committed entry has ended. Apply may have turned some down. */
  private readonly open = new Map<
    string,
    { worker: string; incarnation: string; launchedCpus: number; gpus?: number[] }
  >();
  private readonly assigned = new Set<string>();
  private readonly committedFacts = new Map<string, string[]>();
  private readonly lastReports = new Map<string, string[]>();

  constructor(
    history: History,
    private readonly report: Report,
    private readonly cpus: { ofWorker: number; ofJob(name: string): number },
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
    if (!launch) return;
    this.report.require(
      this.assigned.has(nameOf(launch)),
      `${from} launched ${nameOf(launch)} before its assignment committed`,
    );
    const assignment = this.open.get(nameOf(launch));
    if (assignment?.worker !== to) return;
    assignment.launchedCpus = this.cpus.ofJob(launch.name);
    const gpus = [...this.open.values()].flatMap(
      (other) => (other !== assignment && other.worker === to && other.gpus) || [],
    );
    this.report.require(!launch.gpus.some((gpu) => gpus.includes(gpu)), `${from} gave ${nameOf(launch)} a GPU in use`);
    assignment.gpus = launch.gpus;
    const used = [...this.open.values()].reduce(
      (sum, { worker, launchedCpus }) => sum + (worker === to ? launchedCpus : 0),
      0,
    );
    this.report.require(
      used <= this.cpus.ofWorker,
      `${from} gave ${nameOf(launch)} a slot that no committed entry had freed`,
    );
  }

  checkExecutions(executions: readonly Execution[]) {
    const names = executions.map(nameOf);
    const twice = names.find((name, index) => names.indexOf(name) !== index);
    this.report.require(twice === undefined, `attempt ${twice} ran twice`);
  }

  private committed({ type, assignments = [], worker, incarnation, ...fields }: Fields) {
    for (const assignment of assignments) {
      this.assigned.add(nameOf(assignment));
      this.open.set(nameOf(assignment), { ...assignment, launchedCpus: 0 });
    }
    if (worker === undefined) return;
    this.committedFacts.set(worker, [...(this.committedFacts.get(worker) ?? []), `${type} ${nameOf(fields)}`]);
    for (const [name, held] of this.open) {
      if (held.worker !== worker) continue;
      const isSame = held.incarnation === incarnation;
      const hasEnded = (type === 'jobFinish' || type === 'jobFail') && name === nameOf(fields);
      if (isSame ? hasEnded || type === 'workerLost' : type === 'workerJoin') this.open.delete(name);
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
