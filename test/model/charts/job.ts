// Jobs are records, not actors, so their steps are read from the events that the apply seam announces.
import assert from 'node:assert/strict';
import { jobChart, type JobMove } from '../../../src/machines/job.js';
import type { Command, Fact } from '../../../src/state/entries.js';
import { attemptNumber } from '../../../src/state/job.js';
import { copyThroughSnapshot, Ledger } from '../../support/ledger.js';
import { modelTest, type Cause } from '../harness.js';
import type { Trace } from '../trace.js';

const worker = { worker: 'w1', incarnation: 'i' };

/** A new move needs a row here: what it announces, and the entry that asks for it. */
const moves: Record<JobMove, { announces: string; ask(job: Job): unknown }> = {
  assign: {
    announces: 'job.assigned',
    ask: (job) => job.apply({ type: 'jobAssign', assignments: [job.attempt] }),
  },
  start: { announces: 'job.started', ask: (job) => job.apply({ type: 'jobStart', ...job.attempt }) },
  succeed: { announces: 'job.done', ask: (job) => job.finish(job.id, 0) },
  fail: { announces: 'job.failed', ask: (job) => job.finish(job.id, 1) },
  failAgain: { announces: 'job.failed', ask: (job) => job.change('jobCancel', `${job.id}_1`) },
  requeue: { announces: 'job.requeued', ask: (job) => [job.finish(job.id, 1), job.wait(60_000)] },
  retry: { announces: 'job.retried', ask: (job) => job.change('jobRetry', job.id) },
  cancel: { announces: 'job.cancelled', ask: (job) => job.request({ type: 'jobCancel', id: job.id, isAdmin: false }) },
  hold: { announces: 'job.held', ask: (job) => job.request({ type: 'jobHold', id: job.id, isAdmin: false }) },
  release: {
    announces: 'job.released',
    ask: (job) => [moves.hold.ask(job), job.request({ type: 'jobRelease', id: job.id, isAdmin: false })],
  },
};

const isAllowed = (state: string, move: string) => (jobChart.states[state]!.ownEvents as string[]).includes(move);

class Job extends Ledger {
  readonly time = undefined;
  readonly id: string = '';

  constructor(
    private readonly trace: Trace,
    plan: string[],
  ) {
    super();
    this.join(worker.worker, { cpus: 1 });
    const retries = plan.filter((move) => move === 'requeue').length;
    this.id = plan.includes('failAgain') ? this.retriedArray() : this.submit({ retries });
  }

  /** Both tasks have failed, and the first waits to run again. */
  private retriedArray() {
    const id = this.submit({ array: { range: '1-2' } });
    this.runAll(() => 1);
    this.change('jobRetry', `${id}_1`);
    return id;
  }

  get attempt() {
    return { id: this.id, attempt: attemptNumber(this.state.job(this.id)!.progress), ...worker };
  }

  override attemptOf(id: string) {
    return id === this.id ? this.attempt : super.attemptOf(id);
  }

  override apply(entry: Command | Fact) {
    const from = this.id && this.job(this.id).state;
    const applied = super.apply(entry);
    for (const event of from ? applied.events : []) {
      const [move = event.type] =
        Object.entries(moves).find(([name, { announces }]) => announces === event.type && isAllowed(from, name)) ?? [];
      if ('state' in event && event.id === this.id)
        this.trace.steps.push({ transitions: [`job.${from}: ${move}`], state: event.state });
    }
    return applied;
  }
}

/** Tries each move that the chart forbids on a copy, where it must leave the state as it is. */
function checkForbiddenMoves(job: Job, state: string) {
  const original = job.state;
  for (const [move, { ask }] of Object.entries(moves)) {
    if (isAllowed(state, move)) continue;
    job.state = copyThroughSnapshot(original);
    ask(job);
    assert.equal(job.job(job.id).state, state, `${move} moved a job that is ${state}`);
  }
  job.state = original;
}

const shows = (state: string, also: (job: Job) => void) => (job: Job) => {
  assert.equal(job.job(job.id).state, state);
  also(job);
  checkForbiddenMoves(job, state);
};
const slotsTaken = (job: Job) => job.state.index.workers.get(worker.worker)!.attempts.size;
const progressOf = (job: Job) => job.state.job(job.id)!.progress;

const effects: Partial<Record<JobMove, Cause<Job>['effect']>> = {
  hold: (job) => assert.deepEqual(job.schedule(), []),
  release: (job) => assert.deepEqual(job.schedule(), [job.id]),
  requeue: (job) => assert.equal(job.attempt.attempt, 2),
};

export default modelTest<Job>({
  chart: jobChart,
  start: (trace, plan) => new Job(trace, plan),
  causes: Object.fromEntries(
    Object.entries(moves).map(([move, { ask }]) => [
      move,
      { event: move, run: ask, effect: effects[move as JobMove], isLast: move === 'failAgain' },
    ]),
  ),
  checks: {
    pending: shows('pending', (job) => assert.deepEqual([slotsTaken(job), progressOf(job).end], [0, null])),
    starting: shows('starting', (job) => assert.equal(slotsTaken(job), 1)),
    running: shows('running', (job) => assert(slotsTaken(job) === 1 && progressOf(job).attempts.at(-1)!.startedAt)),
    done: shows('done', (job) => assert.deepEqual([slotsTaken(job), progressOf(job).end?.exitCode], [0, 0])),
    failed: shows('failed', (job) => assert.deepEqual([slotsTaken(job), progressOf(job).end?.exitCode], [0, 1])),
    cancelled: shows('cancelled', (job) => assert.equal(progressOf(job).end?.reason, 'cancelled')),
  },
});
