import type { JobSpec, JobUpdate } from '../../src/protocol/jobs.js';
import type { LogEntry } from '../../src/protocol/log-entry.js';
import type { QueueSettings } from '../../src/protocol/queues.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import type { Capacity, Traits } from '../../src/protocol/workers.js';
import { type Conditions, plan } from '../../src/scheduler/plan.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { type Command, encodeEntry, type Fact, type Request } from '../../src/state/entries.js';
import { describeJob } from '../../src/state/job-views.js';
import { upgradeTo } from '../../src/state/levels.js';
import { StateLoader, StateView } from '../../src/state/snapshot.js';
import { State } from '../../src/state/state.js';

export function copyThroughSnapshot(state: State) {
  const [view, loader] = [new StateView(state), new StateLoader()];
  for (let chunk; (chunk = view.next()) !== undefined;) loader.add(chunk);
  return loader.finish(state.appliedLsn);
}

/** A whole pass of the scheduler, with every worker available and nothing in the way. */
export function planAtOnce(state: State, now: number, obstacles: Partial<Conditions> = {}) {
  const conditions = {
    now,
    available: state.index.workers.keys(),
    unableToLaunch: () => undefined,
    claimSpace: () => true,
    ...obstacles,
  };
  return allAtOnce(plan(state, conditions));
}

/** The apply seam on its own, fed by hand. */
export class Ledger {
  state = new State();
  now = Date.UTC(2030, 0, 1);
  readonly entries: LogEntry[] = [];

  static withWorker(capacity: Capacity = { cpus: 2 }) {
    const ledger = new Ledger();
    ledger.join('w', { memoryBytes: 2 ** 30, ...capacity });
    return ledger;
  }

  /** At the newest level, with workers that know it. */
  static withWorkers(workers: Record<string, Capacity & Traits>) {
    const ledger = new Ledger().upgrade();
    for (const [name, { labels, gpuTypes, ...capacity }] of Object.entries(workers))
      ledger.join(name, { memoryBytes: 2 ** 36, ...capacity }, { labels, gpuTypes });
    return ledger;
  }

  apply(entry: Command | Fact) {
    const logged = {
      lsn: this.state.appliedLsn + 1,
      term: 1,
      kind: 'data',
      payload: encodeEntry(entry, this.now),
    } as const;
    this.entries.push(logged);
    return applyCommittedEntry(this.state, logged);
  }

  /** The receipt, or the refusal. */
  request(request: Request, { key = `key-${this.state.appliedLsn}`, owner = 'admin' } = {}) {
    const { result } = this.apply({ ...request, owner, key });
    return { id: undefined, code: undefined, message: '', ...(result.ok ? result.value : result.error) };
  }

  submit(spec: JobSpec = {}, options?: { key?: string; owner?: string }) {
    const { id, message } = this.request({ type: 'jobSubmit', spec: { command: ['true'], ...spec } }, options);
    if (id === undefined) throw new Error(message);
    return id;
  }

  upgrade() {
    this.apply(upgradeTo(2));
    return this;
  }

  join(worker: string, capacity: Capacity, traits?: Traits) {
    this.apply({ type: 'workerJoin', worker, incarnation: 'i', capacity, ...(traits && { level: 2, ...traits }) });
    return this;
  }

  /** One pass of the scheduler; returns the ids that it started. */
  schedule() {
    const { assignments, preemptions } = planAtOnce(this.state, this.now);
    this.apply({ type: 'jobAssign', assignments, ...(preemptions.length > 0 && { preemptions }) });
    return assignments.map(({ id }) => id);
  }

  /** What a leader does unasked: ends backoffs that are due, and finishes the cascades. Returns how many entries it took. */
  upkeep() {
    const { delayed, begins } = this.state.index;
    let entries = 0;
    do this.apply({ type: 'upkeep', due: [...delayed.keys(), ...[...begins.dueBy(this.now)].map(String)] });
    while (++entries && this.state.cascades.size > 0);
    return entries;
  }

  wait(ms: number) {
    this.now += ms;
    this.upkeep();
  }

  /** Runs whatever can run, until nothing more does; returns the ids in the order in which they started. */
  runAll(exitCodeOf = (_id: string) => 0) {
    const ran: string[] = [];
    for (let started = ['']; started.length > 0; ran.push(...started)) {
      this.wait(60_000);
      started = this.schedule();
      for (const id of started) this.finish(id, exitCodeOf(id));
    }
    return ran;
  }

  update(id: string, updates: JobUpdate) {
    return this.request({ type: 'jobUpdate', id, isAdmin: true, updates });
  }

  change(type: 'jobCancel' | 'jobHold' | 'jobRelease' | 'jobRetry', id: string) {
    return this.request({ type, id, isAdmin: true });
  }

  attemptOf(id: string) {
    const { attempt, worker } = this.job(id).attempts.at(-1)!;
    return { id, attempt, worker, incarnation: 'i' };
  }

  finish(id: string, exitCode = 0) {
    return this.apply({
      type: 'jobFinish',
      ...this.attemptOf(id),
      exitCode,
      signal: null,
      usage: { cpuMs: 5, maxRssBytes: 5 },
    });
  }

  /** Every worker of the attempt says that it has started, the first one last. */
  start(id: string) {
    for (const worker of this.job(id).workers.toReversed())
      this.apply({ type: 'jobStart', ...this.attemptOf(id), worker });
  }

  /** One pass of the scheduler, after which all that it placed runs. */
  run() {
    const ids = this.schedule();
    for (const id of ids) this.start(id);
    return ids;
  }

  /** The message with which a submit is refused. */
  refusalOf(spec: JobSpec, owner?: string) {
    return this.request({ type: 'jobSubmit', spec: { command: ['true'], ...spec } }, { owner }).message;
  }

  /** These workers say that their processes have ended at the signal to stop. */
  stopped(id: string, workers = this.job(id).workers, exitCode: number | null = null) {
    const result = { exitCode, signal: exitCode === null ? 'SIGTERM' : null, usage: { cpuMs: 5, maxRssBytes: 5 } };
    for (const worker of workers)
      this.apply({ type: 'jobFinish', ...this.attemptOf(id), worker, ...result, wasStopped: true });
  }

  /** On its first worker, and through no fault of the job's. */
  failLaunch(id: string, message: string) {
    return this.apply({ type: 'jobFail', ...this.attemptOf(id), reason: 'launch-failed', message, moves: true });
  }

  queue(name: string, settings: QueueSettings) {
    return this.request({ type: this.state.queues.has(name) ? 'queueUpdate' : 'queueCreate', name, settings });
  }

  job(id: string) {
    return describeJob(this.state, this.state.job(id)!);
  }
}
