import assert from 'node:assert/strict';
import { byState } from '../../src/protocol/job-states.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { listTasks, mapTasks } from '../../src/state/job-queries.js';
import { Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

const tasksOf = (ledger: Ledger, id: string) =>
  Object.fromEntries(Object.entries(ledger.job(id).tasks!).filter(([, count]) => count > 0));

suite('arrays', (test) => {
  test('a million tasks are one row until they start, and one entry cancels them', () => {
    const ledger = Ledger.withWorker({ cpus: 2 });
    const id = ledger.submit({ array: { range: '1-1000000' } });
    assert.deepEqual([ledger.state.recordCount, ledger.job('1_1000000').state], [1, 'pending']);
    assert.deepEqual(ledger.schedule(), ['1_1', '1_2']);
    ledger.change('jobCancel', id);
    assert.deepEqual([ledger.state.recordCount, tasksOf(ledger, id)], [3, { cancelled: 1_000_000 }]);
    assert.equal(ledger.job('1_777').state, 'cancelled');
  });

  test('runs the indexes of lists and steps in order, and gives each line to its task', () => {
    const ledger = Ledger.withWorker({ cpus: 9 });
    ledger.submit({ array: { range: '20,0-9:4' } });
    ledger.submit({ array: { lines: ['a b', '$c'] } });
    assert.deepEqual(ledger.schedule(), ['1_0', '1_4', '1_8', '1_20', '2_1', '2_2']);
    assert.deepEqual([ledger.job('2_2').line, ledger.state.job('1_5')], ['$c', undefined]);
  });

  test('its map counts in each stretch what a list of the tasks has there, with and without rows', () => {
    const ledger = Ledger.withWorker({ cpus: 1000 });
    const id = ledger.submit({ array: { range: '5-9000:3,9500' } });
    function check(maxCells: number) {
      const { cells } = mapTasks(ledger.state, ledger.state.job(id)!, maxCells);
      const indexes = [...Array.from({ length: 2999 }, (_, position) => 5 + 3 * position), 9500];
      const perCell = Math.ceil(indexes.length / maxCells);
      const expected = Array.from({ length: Math.ceil(indexes.length / perCell) }, (_, cell) => {
        const own = indexes.slice(cell * perCell, (cell + 1) * perCell);
        const states = own.map((index) => ledger.state.job(`${id}_${index}`)!.progress.state);
        return { first: own[0], last: own.at(-1), tasks: byState((one) => states.filter((s) => s === one).length) };
      });
      assert.deepEqual(cells, expected);
    }
    for (let finished = 0; finished < 1500;)
      for (const task of ledger.schedule()) ledger.finish(task, ++finished % 97 === 0 ? 1 : 0);
    ledger.change('jobCancel', `${id}_9500`);
    ledger.schedule();
    [1, 7, 1000].forEach(check);
    ledger.change('jobCancel', id);
    check(7);
  });

  test('keeps to its throttle, which an update can change and lift', () => {
    const ledger = Ledger.withWorker({ cpus: 9 });
    const id = ledger.submit({ array: { range: '1-6', maxRunning: 2 } });
    assert.deepEqual([ledger.schedule(), ledger.schedule()], [['1_1', '1_2'], []]);
    ledger.update(id, { maxRunning: 3 });
    assert.deepEqual(ledger.schedule(), ['1_3']);
    ledger.update(id, { maxRunning: null });
    assert.deepEqual(ledger.schedule(), ['1_4', '1_5', '1_6']);
  });

  test('is done only if every task is, and a retry reruns only those that failed', () => {
    const ledger = Ledger.withWorker({ cpus: 4 });
    const id = ledger.submit({ array: { range: '1-4' } });
    ledger.schedule().forEach((task, index) => ledger.finish(task, [0, 7, 0, 9][index]));
    assert.deepEqual([ledger.job(id).state, ledger.job(id).exitCode], ['failed', 7]);
    const failed = allAtOnce(listTasks(ledger.state, ledger.state.job(id)!, { id, state: 'failed' })).jobs.map(
      (task) => task.id,
    );
    ledger.change('jobRetry', id);
    assert.deepEqual(
      [ledger.schedule(), failed],
      [
        ['1_2', '1_4'],
        ['1_2', '1_4'],
      ],
    );
    for (const task of failed) ledger.finish(task);
    assert.deepEqual([ledger.job(id).state, ledger.job('1_2').attempt, ledger.job('1_3').attempt], ['done', 2, 1]);
  });

  test('one task can be cancelled before it starts, and retried after the array has ended', () => {
    const ledger = Ledger.withWorker({ cpus: 4 });
    const id = ledger.submit({ array: { range: '1-3' } });
    ledger.change('jobCancel', '1_2');
    for (const task of ledger.schedule()) ledger.finish(task);
    assert.deepEqual([ledger.job(id).state, tasksOf(ledger, id)], ['cancelled', { done: 2, cancelled: 1 }]);
    ledger.change('jobRetry', '1_2');
    for (const task of ledger.schedule()) ledger.finish(task);
    assert.equal(ledger.job(id).state, 'done');
  });

  test('an array stays failed if the one task that was retried is cancelled before it starts', () => {
    const ledger = Ledger.withWorker();
    const id = ledger.submit({ array: { range: '1-2' } });
    ledger.runAll(() => 3);
    ledger.change('jobRetry', '1_1');
    ledger.change('jobCancel', '1_1');
    const { state, exitCode, message } = ledger.job(id);
    assert.deepEqual([state, exitCode, message], ['failed', 3, 'its lowest failed task is 1_2']);
  });

  test('retrying and purging thousands of tasks is spread over entries', () => {
    const ledger = Ledger.withWorker({ cpus: 500 });
    const id = ledger.submit({ array: { range: '1-2000' } });
    ledger.runAll(() => 1);
    ledger.change('jobRetry', id);
    assert.ok(ledger.upkeep() > 1);
    assert.deepEqual(tasksOf(ledger, id), { pending: 2000 });
    ledger.runAll();
    ledger.apply({ type: 'purge', jobs: [1], receipts: [] });
    assert.ok(ledger.upkeep() > 1);
    assert.equal(ledger.state.recordCount, 0);
  });
});

suite('dependencies', (test) => {
  const outcome = (ledger: Ledger, id: string) => `${ledger.job(id).state} ${ledger.job(id).reason}`;
  const abandoned = 'cancelled dependency-failed';

  for (const [exitCode, expected] of [
    [0, ['done null', abandoned, 'done null']],
    [1, [abandoned, 'done null', 'done null']],
  ] as const) {
    test(`each kind waits for a whole array, one of whose tasks exits with ${exitCode}`, () => {
      const ledger = Ledger.withWorker({ cpus: 9 });
      const array = ledger.submit({ array: { range: '1-2' } });
      const ids = ['afterOk', 'afterFail', 'afterAny'].map((kind) => ledger.submit({ [kind]: [array] }));
      ledger.schedule();
      ledger.finish('1_1', exitCode);
      assert.deepEqual(ledger.schedule(), []);
      ledger.finish('1_2');
      ledger.runAll();
      assert.deepEqual(
        ids.map((id) => outcome(ledger, id)),
        expected,
      );
    });
  }

  test('a retry revives the dependants that its failure ended, and no others', () => {
    const ledger = Ledger.withWorker();
    const first = ledger.submit();
    const second = ledger.submit({ afterOk: [first] });
    const [third, unwanted] = [ledger.submit({ afterOk: [second] }), ledger.submit({ afterOk: [second] })];
    ledger.change('jobCancel', unwanted);
    ledger.runAll(() => 1);
    assert.match(ledger.change('jobRetry', second).message, /depends on job 1/);
    ledger.change('jobRetry', first);
    assert.equal(outcome(ledger, third), 'pending dependency');
    assert.deepEqual(ledger.runAll(), [first, second, third]);
  });

  test('a purged job, a failed one and an id never issued are never taken as success', () => {
    const ledger = Ledger.withWorker({ cpus: 9 });
    const [purged, failed, held] = [ledger.submit(), ledger.submit(), ledger.submit({ hold: true })];
    const waiting = ledger.submit({ afterOk: [purged, held] });
    ledger.runAll((id) => (id === failed ? 1 : 0));
    assert.equal(outcome(ledger, ledger.submit({ afterOk: [failed] })), abandoned);
    ledger.apply({ type: 'purge', jobs: [1, 2], receipts: [] });
    assert.throws(() => ledger.submit({ afterOk: [purged] }), /has been purged/);
    assert.throws(() => ledger.submit({ afterAny: ['99'] }), /no such job/);
    assert.match(ledger.change('jobRetry', '5').message, /depends on job 2/);
    ledger.change('jobRelease', held);
    assert.deepEqual(ledger.runAll(), [held, waiting]);
  });
});
