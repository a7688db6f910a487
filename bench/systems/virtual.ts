// Schedulers in virtual time: ours, through the real plan and apply, and plain first-come-first-served.
import { allAtOnce } from '../../src/protocol/sliced.js';
import { plan } from '../../src/scheduler/plan.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { type Command, encodeEntry, type Fact } from '../../src/state/entries.js';
import { upgradeTo } from '../../src/state/levels.js';
import { State } from '../../src/state/state.js';
import { machines, type Start, type Submission } from '../load/lab-day.js';

interface Running extends Start {
  end(now: number): void;
}

export interface VirtualScheduler {
  submit(submission: Submission): void;
  /** Starts all that it will start now. */
  schedule(now: number): Running[];
}

/** Runs all the work to its end. */
export function replay(day: readonly Submission[], scheduler: VirtualScheduler): Start[] {
  const [arrivals, started, running] = [day.toReversed(), [] as Start[], [] as Running[]];
  const endOf = (run: Running | undefined): number => (run ? run.at + run.runMs : Infinity);
  while (arrivals.length + running.length > 0) {
    const now = Math.min(arrivals.at(-1)?.at ?? Infinity, endOf(running.at(-1)));
    const arrival = arrivals.at(-1)?.at === now ? arrivals.pop() : undefined;
    if (arrival) scheduler.submit(arrival);
    else running.pop()?.end(now);
    const runs = scheduler.schedule(now);
    started.push(...runs);
    running.push(...runs);
    running.sort((a, b) => endOf(b) - endOf(a));
  }
  if (started.length !== day.reduce((sum, { runsMs }) => sum + runsMs.length, 0))
    throw new Error('some work never ran');
  return started;
}

/** Strictly in order of arrival, each on the first machines with room. Like ours, it fills those with GPUs last. */
export function firstComeFirstServed(): VirtualScheduler {
  const free = machines.map((machine) => ({ ...machine }));
  const waiting: Omit<Start, 'at'>[] = [];
  return {
    submit: (submission) => waiting.push(...submission.runsMs.map((runMs) => ({ submission, runMs }))),
    schedule(now) {
      const runs: Running[] = [];
      for (let first; (first = waiting[0]); waiting.shift()) {
        const { nodes, cpus, gpus } = first.submission;
        const hosts = free.filter((room) => room.cpus >= cpus && room.gpus >= gpus).slice(0, nodes);
        if (hosts.length < nodes) break;
        const give = (sign: number): void =>
          hosts.forEach((room) =>
            Object.assign(room, { cpus: room.cpus + sign * cpus, gpus: room.gpus + sign * gpus }),
          );
        give(-1);
        runs.push({ ...first, at: now, end: () => give(1) });
      }
      return runs;
    },
  };
}

/** With one queue and no policy. */
export function ourScheduler(): VirtualScheduler {
  const state = new State();
  const submissions: Submission[] = [];
  const incarnation = 'first';
  const apply = (entry: Command | Fact, at: number): unknown =>
    applyCommittedEntry(state, { lsn: state.appliedLsn + 1, term: 1, kind: 'data', payload: encodeEntry(entry, at) });
  apply(upgradeTo(2), 0);
  for (const { name: worker, cpus, gpus } of machines)
    apply({ type: 'workerJoin', worker, incarnation, level: 2, capacity: { cpus, gpus } }, 0);
  return {
    submit(submission) {
      const { at, owner, nodes, cpus, gpus, timeLimitMs, runsMs } = submission;
      const array = runsMs.length > 1 ? { range: `0-${runsMs.length - 1}` } : undefined;
      const spec = { command: ['true'], nodes, cpus, gpus, timeLimitMs, array };
      apply({ type: 'jobSubmit', spec, owner, key: String(submissions.push(submission)) }, at);
    },
    schedule(now) {
      const available = state.index.workers.keys();
      const conditions = { now, available, unableToLaunch: () => undefined, claimSpace: () => true };
      const { assignments } = allAtOnce(plan(state, conditions));
      if (assignments.length > 0) apply({ type: 'jobAssign', assignments }, now);
      return assignments.map(({ id, attempt, worker, others = [] }) => {
        const [job = 0, task = 0] = id.split('_').map(Number);
        const submission = submissions[job - 1] as Submission;
        const shares = [worker, ...others.map((other) => other.worker)].map((worker) => ({
          id,
          attempt,
          worker,
          incarnation,
        }));
        for (const share of shares.toReversed()) apply({ type: 'jobStart', ...share }, now);
        const result = { exitCode: 0, signal: null, usage: { cpuMs: 0, maxRssBytes: 0 } };
        const end = (at: number): void =>
          shares.forEach((share) => apply({ type: 'jobFinish', ...share, ...result }, at));
        return { submission, runMs: submission.runsMs[task] ?? 0, at: now, end };
      });
    },
  };
}
