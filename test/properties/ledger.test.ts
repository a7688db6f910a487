// Random histories of batch work, held against sums that are worked out afresh from the jobs as users see them.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import type { Job, JobSpec } from '../../src/protocol/jobs.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { witnessOf } from '../../src/state/digest.js';
import { listJobs, listTasks } from '../../src/state/job-queries.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import { holds } from '../support/properties.js';
import { suite } from '../support/suite.js';

const capacity = { cpus: 3, memoryBytes: 4, gpus: 2 };
const small = (max: number, min = 1) => fc.integer({ min, max });
const specs = fc.record(
  {
    cpus: small(3),
    memoryBytes: small(4),
    gpus: small(2, 0),
    priority: small(2),
    timeLimitMs: small(3).map((count) => count * 1000),
    retries: small(1),
    array: fc.record(
      { range: fc.constantFrom('1', '1-4', '0-6:3'), maxRunning: small(2) },
      { requiredKeys: ['range'] },
    ),
  },
  { requiredKeys: [] },
);
const acts = [
  'submit',
  'depend',
  'schedule',
  'succeed',
  'fail',
  'cancel',
  'retry',
  'hold',
  'release',
  'update',
] as const;
const steps = fc.record({
  act: fc.constantFrom(...acts, 'schedule', 'fail', 'retry', 'wait', 'purge', 'lose'),
  pick: fc.nat(),
  spec: specs,
});

const jobsOf = ({ state }: Ledger) => allAtOnce(listJobs(state, { limit: 1000 })).jobs;
const tasksOf = ({ state }: Ledger, { id, array }: Job) =>
  array ? allAtOnce(listTasks(state, state.job(id)!, { id })).jobs : [];
const unitsOf = (ledger: Ledger) => jobsOf(ledger).flatMap((job) => (job.array ? tasksOf(ledger, job) : [job]));
const isLive = ({ attempts }: Job) => attempts.at(-1)?.finishedAt === null;

function take(ledger: Ledger, { act, pick, spec }: { act: string; pick: number; spec: JobSpec }) {
  const choose = (jobs: Job[]) => jobs[pick % jobs.length]?.id;
  const [job, any] = [choose(jobsOf(ledger)), choose([...jobsOf(ledger), ...unitsOf(ledger)])];
  const live = choose(unitsOf(ledger).filter(isLive));
  if (act === 'submit' || !job || !any) ledger.submit(spec);
  else if (act === 'depend')
    ledger.submit({ ...spec, [['afterOk', 'afterOk', 'afterFail', 'afterAny'][pick % 4]!]: [job] });
  else if (act === 'schedule') for (const id of ledger.schedule()) assert.equal(ledger.job(id).state, 'starting');
  else if (live && (act === 'succeed' || act === 'fail')) ledger.finish(live, act === 'fail' ? 1 : 0);
  else if (act === 'cancel' || act === 'retry') ledger.change(act === 'cancel' ? 'jobCancel' : 'jobRetry', any);
  else if (act === 'hold' || act === 'release') ledger.change(act === 'hold' ? 'jobHold' : 'jobRelease', job);
  else if (act === 'update')
    ledger.update(job, { priority: spec.priority ?? 0, timeLimitMs: spec.timeLimitMs ?? null });
  else if (act === 'purge') ledger.apply({ type: 'purge', jobs: [Number(job)], receipts: [] });
  else if (act === 'lose') ledger.apply({ type: 'workerLost', worker: 'w', incarnation: 'i' });
  else ledger.wait(1500);
  if (act === 'lose') ledger.join('w', capacity);
}

function checkSums(ledger: Ledger) {
  const units = unitsOf(ledger);
  for (const kind of ['cpus', 'memoryBytes', 'gpus'] as const)
    assert.ok(units.filter(isLive).reduce((sum, unit) => sum + (unit[kind] ?? 0), 0) <= capacity[kind], kind);
  const { pending, running } = ledger.state.index.queues.get('default')!;
  assert.deepEqual(
    [pending, running],
    [units.filter(({ state }) => state === 'pending').length, units.filter(isLive).length],
  );
  for (const job of jobsOf(ledger).filter(({ array }) => array)) {
    const tasks = tasksOf(ledger, job);
    for (const [state, count] of Object.entries(job.tasks!))
      assert.equal(tasks.filter((task) => task.state === state).length, count);
    assert.equal(
      job.state === 'done',
      tasks.every(({ state }) => state === 'done'),
    );
    assert.ok(tasks.filter(isLive).length <= (job.array!.maxRunning ?? Infinity));
  }
  for (const { state, reason } of units) assert.ok(state !== 'pending' || reason !== null);
}

suite('histories of batch work', (test) => {
  test('keep every sum, end in the end, and come to the same state from a snapshot taken anywhere', () => {
    const property = fc.property(fc.array(steps, { minLength: 20, maxLength: 60 }), fc.nat(19), (history, cut) => {
      const ledger = Ledger.withWorker(capacity);
      let copy = ledger.state;
      history.forEach((step, index) => {
        if (index === cut) copy = copyThroughSnapshot(ledger.state);
        take(ledger, step);
        checkSums(ledger);
      });
      for (const { id } of jobsOf(ledger)) ledger.change('jobRelease', id);
      for (const { id } of unitsOf(ledger).filter(isLive)) ledger.finish(id);
      ledger.runAll();
      checkSums(ledger);
      assert.deepEqual(
        jobsOf(ledger).filter(({ finishedAt, reason }) => finishedAt === null && reason !== 'held'),
        [],
      );
      for (const entry of ledger.entries) applyCommittedEntry(copy, entry);
      assert.deepEqual(witnessOf(copy), witnessOf(ledger.state));
    });
    holds(property, 100);
  });
});
