// A stop is part of an attempt's record, so its steps are read from that. The job is a gang of two, whose second worker
// is the last to let go, which keeps the attempt under way in every state.
import assert from 'node:assert/strict';
import { type StopCause, stopChart, type StopState } from '../../../src/machines/stop.js';
import { stopStateOf } from '../../../src/state/allocations.js';
import { copyThroughSnapshot, Ledger } from '../../support/ledger.js';
import { modelTest } from '../harness.js';
import type { Trace } from '../trace.js';

const usage = { cpuMs: 1, maxRssBytes: 1 };

const asks: Record<StopCause, (gang: Gang) => unknown> = {
  finish: (gang) => gang.finish(gang.id),
  fail: (gang) => gang.apply({ type: 'jobFail', ...gang.attemptOf(gang.id), reason: 'worker-lost', message: 'gone' }),
  exceed: (gang) => gang.apply({ type: 'jobUsage', ...gang.attemptOf(gang.id), usage, exceeded: 'time-limit' }),
  preempt: (gang) => [gang.submit({ queue: 'urgent', on: ['b'] }), gang.schedule()],
  requeue: (gang) => gang.request({ type: 'jobRequeue', id: gang.id, isAdmin: true }),
  cancel: (gang) => gang.change('jobCancel', gang.id),
};

class Gang extends Ledger {
  readonly time = undefined;
  readonly id: string;
  /** The cause of the last step. */
  cause: StopCause | undefined;

  constructor(private readonly trace: Trace) {
    super();
    this.upgrade().join('a', { cpus: 1 }, {}).join('b', { cpus: 1 }, {});
    this.queue('urgent', { priority: 1, preempts: ['default'] });
    this.id = this.submit({ nodes: 2 });
    this.schedule();
    this.start(this.id);
  }

  get stopState() {
    const { progress } = this.state.job(this.id)!;
    return stopStateOf(progress, progress.attempts[0]!);
  }

  step(cause: StopCause) {
    const from = this.stopState;
    asks[cause](this);
    this.cause = cause;
    this.trace.steps.push({ transitions: [`stop.${from}: ${cause}`], state: this.stopState });
  }

  /** Does something to a copy of the state, and returns what it gives. */
  supposing<Result>(act: () => Result) {
    const original = this.state;
    this.state = copyThroughSnapshot(original);
    const result = act();
    this.state = original;
    return result;
  }
}

/** The state shows as `stopping`, ignores the causes that the chart leaves out, and leads to `outcome`. */
function shows(state: StopState, expected: (gang: Gang) => { stopping: string | null; outcome: unknown[] }) {
  return (gang: Gang) => {
    const { id } = gang;
    const { stopping, outcome } = expected(gang);
    assert.equal(gang.job(id).stopping, stopping);
    assert.equal(gang.state.index.workers.get('b')!.attempts.get(id)!.isWanted, state === 'wanted');
    for (const [cause, ask] of Object.entries(asks)) {
      if ((stopChart.states[state]!.ownEvents as string[]).includes(cause)) continue;
      assert.equal(
        gang.supposing(() => (ask(gang), gang.stopState)),
        state,
        `${cause} moved a stop that is ${state}`,
      );
    }
    const ended = gang.supposing(() => (gang.stopped(id, ['a', 'b'], 0), gang.job(id)));
    assert.deepEqual([ended.state, ended.attempts[0]!.reason, ended.stopping], [...outcome, null]);
  };
}

export default modelTest<Gang>({
  chart: stopChart,
  start: (trace) => new Gang(trace),
  causes: Object.fromEntries(
    (Object.keys(asks) as StopCause[]).map((cause) => [cause, { event: cause, run: (gang) => gang.step(cause) }]),
  ),
  checks: {
    wanted: shows('wanted', () => ({ stopping: null, outcome: ['done', null] })),
    expiring: shows('expiring', () => ({ stopping: 'time-limit', outcome: ['failed', 'time-limit'] })),
    ending: shows('ending', ({ cause }) =>
      cause === 'finish'
        ? { stopping: 'done', outcome: ['done', null] }
        : { stopping: 'worker-lost', outcome: ['failed', 'worker-lost'] },
    ),
    preempting: shows('preempting', () => ({ stopping: 'preempted', outcome: ['pending', 'preempted'] })),
    requeueing: shows('requeueing', () => ({ stopping: 'requeued', outcome: ['pending', 'requeued'] })),
    cancelling: (gang) => {
      assert.deepEqual([gang.job(gang.id).state, gang.job(gang.id).stopping], ['cancelled', 'cancelled']);
      for (const ask of Object.values(asks))
        assert.equal(
          gang.supposing(() => (ask(gang), gang.stopState)),
          'cancelling',
        );
      const ended = gang.supposing(() => (gang.stopped(gang.id, ['a', 'b'], 0), gang.job(gang.id)));
      assert.deepEqual([ended.state, ended.stopping], ['cancelled', null]);
    },
  },
});
