import assert from 'node:assert/strict';
import { describeDivergence } from '../../src/protocol/log-entry.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { witnessOf } from '../../src/state/digest.js';
import { State } from '../../src/state/state.js';
import { callsOf } from '../support/calls.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

/** Cancelled before its last task ended, and retried. The retry's cascade has not reached that task yet. */
function retryingInQueue(queue: string) {
  const ledger = Ledger.withWorker({ cpus: 500 });
  ledger.request({ type: 'queueCreate', name: queue, settings: {} });
  const id = ledger.submit({ queue, array: { range: '1-500' } });
  ledger.change('jobCancel', '1_500');
  ledger.runAll();
  ledger.change('jobRetry', id);
  return ledger;
}

/** Cancelled after 500 tasks, and retried. Task 501 has started, and the retry's cascade has not reached it yet. */
function retryingAfterCancel() {
  const ledger = Ledger.withWorker({ cpus: 500 });
  const id = ledger.submit({ array: { range: '1-501' } });
  for (const task of ledger.schedule()) ledger.finish(task);
  ledger.change('jobCancel', id);
  ledger.change('jobRetry', id);
  assert.deepEqual(ledger.schedule(), ['1_501']);
  return ledger;
}

/** Jobs that each wait for all of 2,000 held ones. */
function fanIn(gatherers: number) {
  const ledger = Ledger.withWorker();
  const parts = Array.from({ length: 2000 }, () => ledger.submit({ hold: true }));
  const ids = Array.from({ length: gatherers }, () => ledger.submit({ afterOk: parts }));
  return { ledger, parts, ids };
}

suite('work that spans entries', (test) => {
  test('a queue cannot be deleted while one of its arrays is being retried', () => {
    const ledger = retryingInQueue('q');
    assert.equal(ledger.request({ type: 'queueDelete', name: 'q' }).code, 'conflict');
  });

  test('a queue deleted and made again during a retry is the same live and from a snapshot', () => {
    const ledger = retryingInQueue('q');
    ledger.request({ type: 'queueDelete', name: 'q' });
    ledger.upkeep();
    ledger.request({ type: 'queueCreate', name: 'q', settings: {} });
    const restored = copyThroughSnapshot(ledger.state);
    ledger.request({ type: 'queueDelete', name: 'q' });
    applyCommittedEntry(restored, ledger.entries.at(-1)!);
    assert.equal(describeDivergence(witnessOf(restored), witnessOf(ledger.state)), undefined);
  });

  test('a retry does not rerun a task that first ran, and failed, after it', () => {
    const ledger = retryingAfterCancel();
    ledger.finish('1_501', 1);
    assert.deepEqual(ledger.runAll(), []);
  });

  test('a retry does not start a second attempt beside one that was cancelled after it', () => {
    const ledger = retryingAfterCancel();
    ledger.change('jobCancel', '1_501');
    ledger.upkeep();
    ledger.schedule();
    const unfinished = ledger.job('1_501').attempts.filter(({ finishedAt }) => finishedAt === null);
    assert.deepEqual([ledger.job('1_501').state, unfinished.length], ['cancelled', 1]);
  });

  test('a dependant that its owner cancelled after the failure is not revived', () => {
    const ledger = Ledger.withWorker();
    const build = ledger.submit();
    const deploy = ledger.submit({ afterOk: [build] });
    ledger.runAll(() => 1);
    assert.equal(ledger.change('jobCancel', deploy).code, undefined);
    ledger.change('jobRetry', build);
    assert.deepEqual(ledger.runAll(), [build]);
  });

  test('reviving an array leaves out the task that its owner cancelled', () => {
    const ledger = Ledger.withWorker();
    const first = ledger.submit();
    ledger.submit({ afterOk: [first], array: { range: '1-2' } });
    ledger.change('jobCancel', '2_2');
    ledger.runAll(() => 1);
    ledger.change('jobRetry', first);
    assert.deepEqual(ledger.runAll(), [first, '2_1']);
  });

  test('a dependant waits until the process of a cancelled job has ended', () => {
    const ledger = Ledger.withWorker();
    const work = ledger.submit();
    const cleanUp = ledger.submit({ afterAny: [work] });
    ledger.schedule();
    ledger.change('jobCancel', work);
    assert.deepEqual(ledger.schedule(), []);
    ledger.finish(work, 143);
    assert.deepEqual(ledger.schedule(), [cleanUp]);
  });

  test('an array takes its exit code from a task that is still failed', () => {
    const outcomes = ['while it runs', 'once it has ended'].map((when) => {
      const ledger = Ledger.withWorker();
      const id = ledger.submit({ array: { range: '1-2' } });
      ledger.schedule();
      ledger.finish('1_1', 7);
      if (when === 'while it runs') ledger.change('jobRetry', '1_1');
      ledger.finish('1_2', 9);
      if (when === 'once it has ended') ledger.change('jobRetry', '1_1');
      ledger.runAll();
      return ledger.job(id).exitCode;
    });
    assert.deepEqual(outcomes, [9, 9]);
  });

  test('the end of one job does not read every dependency of each dependant', () => {
    const { ledger, parts } = fanIn(10);
    ledger.change('jobCancel', parts.at(-1)!);
    ledger.change('jobRelease', '1');
    ledger.schedule();
    const reads = callsOf(ledger.state.dependencies, 'get', () => ledger.finish('1'));
    assert.ok(reads < 2000, `one entry read ${reads} dependencies`);
  });

  test('one purge deletes a bounded number of dependencies', () => {
    const { ledger, ids } = fanIn(20);
    for (const id of ids) ledger.change('jobCancel', id);
    const purge = () => ledger.apply({ type: 'purge', jobs: ids.map(Number), receipts: [] });
    const deletions = callsOf(ledger.state.dependencies, 'delete', purge);
    assert.ok(deletions <= 20_000, `one entry deleted ${deletions} dependencies`);
  });

  test('ending dependent arrays that never started does not list every attempt in the cluster for each', () => {
    const ledger = Ledger.withWorker();
    const first = ledger.submit({ hold: true });
    for (let count = 0; count < 100; count++) ledger.submit({ afterOk: [first], array: { range: '1-2' } });
    const scans = callsOf(ledger.state.index.workers, 'values', () => ledger.change('jobCancel', first));
    assert.ok(scans <= 1, `one entry listed them ${scans} times`);
  });

  test('losing a worker writes each hour of usage once, not once for each attempt', () => {
    const ledger = Ledger.withWorker({ cpus: 32 });
    ledger.submit({ array: { range: '1-32' } });
    ledger.schedule();
    const hours = 30 * 24;
    ledger.now += hours * 3_600_000;
    const lose = () => ledger.apply({ type: 'workerLost', worker: 'w', incarnation: 'i' });
    const writes = callsOf(ledger.state.usage, 'put', lose);
    assert.ok(writes <= 2 * hours, `one entry wrote ${writes} rows of usage`);
  });

  test("a later version's empty table is no divergence", () => {
    const ours = witnessOf(new State());
    assert.equal(describeDivergence(ours, { ...ours, counts: { ...ours.counts, later: 0 } }), undefined);
  });
});
