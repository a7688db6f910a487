import assert from 'node:assert/strict';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { limits } from '../../src/protocol/limits.js';
import { Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

function running(spec: JobSpec = {}) {
  const ledger = Ledger.withWorkers({ w: { cpus: 4 } });
  const id = ledger.submit(spec, { owner: 'ada' });
  ledger.run();
  return { ledger, id, own: { id, isAdmin: true } };
}

suite('stopping a job', (test) => {
  test('a requeue keeps the id, uses no retry, and can hold the job', () => {
    const { ledger, id, own } = running();
    ledger.request({ type: 'jobRequeue', ...own, hold: true });
    assert.deepEqual([ledger.job(id).state, ledger.job(id).stopping], ['running', 'requeued']);
    ledger.stopped(id, undefined, 3);
    assert.deepEqual([ledger.job(id).reason, ledger.job(id).attempt, ledger.schedule()], ['held', 2, []]);
    ledger.change('jobRelease', id);
    assert.deepEqual(ledger.schedule(), [id]);
  });

  test('a second requeue can add a hold', () => {
    const { ledger, id, own } = running();
    for (const hold of [undefined, true]) ledger.request({ type: 'jobRequeue', ...own, hold });
    ledger.stopped(id);
    assert.equal(ledger.job(id).reason, 'held');
  });

  test('tasks are counted by how they are being stopped', () => {
    const { ledger, id } = running({ array: { range: '1-2' } });
    const { attemptsByStop } = ledger.state.index;
    ledger.change('jobCancel', id);
    assert.deepEqual([attemptsByStop.wanted, attemptsByStop.cancelling], [0, 2]);
  });

  test('requeueOn sends a job back for its causes alone, so a real bug fails once', () => {
    const { ledger, id } = running({ requeueOn: ['time-limit', 75] });
    const usage = { cpuMs: 1, maxRssBytes: 1 };
    ledger.apply({
      type: 'jobFinish',
      ...ledger.attemptOf(id),
      exitCode: 0,
      signal: null,
      exceeded: 'time-limit',
      usage,
    });
    for (const exitCode of [75, 1]) {
      assert.deepEqual(ledger.run(), [id]);
      ledger.finish(id, exitCode);
    }
    assert.deepEqual([ledger.job(id).state, ledger.job(id).attempt], ['failed', 3]);
  });

  test('automatic requeues end at their bound', () => {
    const { ledger, id } = running({ requeueOn: [75] });
    ledger.finish(id, 75);
    assert.equal(ledger.runAll(() => 75).length, limits.requeues);
    assert.equal(ledger.job(id).state, 'failed');
  });

  test('a cancelled job shows that it is stopping, and who cancelled it, until its processes are gone', () => {
    const { ledger, id } = running();
    ledger.request({ type: 'jobCancel', id, isAdmin: true }, { owner: 'root' });
    const view = () => [ledger.job(id).state, ledger.job(id).stopping, ledger.job(id).cancelledBy];
    assert.deepEqual(view(), ['cancelled', 'cancelled', 'root']);
    ledger.stopped(id);
    assert.deepEqual(view(), ['cancelled', null, 'root']);
  });

  test('signals, requeues and steps are for the owner of a job that runs', () => {
    const { ledger, id } = running();
    const waiting = ledger.submit({ hold: true }, { owner: 'ada' });
    for (const request of [
      { type: 'jobSignal', signal: { signal: 'SIGUSR1' } },
      { type: 'stepStart' },
      { type: 'jobRequeue' },
    ] as const) {
      const codeOf = (id: string, owner: string) => ledger.request({ ...request, id, isAdmin: false }, { owner }).code;
      assert.deepEqual(
        [codeOf(id, 'bob'), codeOf(waiting, 'ada'), codeOf(id, 'ada')],
        ['forbidden', 'conflict', undefined],
      );
    }
  });

  test('a step gets its number once, however often it is asked for', () => {
    const { ledger, own } = running();
    const numbers = ['a', 'a', 'b'].map((key) => ledger.request({ type: 'stepStart', ...own }, { key }).id);
    assert.deepEqual(numbers, ['1.1', '1.1', '1.2']);
  });

  test('a requeue of an array reaches the tasks that ran then, and no later one', () => {
    const { ledger, id, own } = running({ array: { range: '1-5' } });
    ledger.request({ type: 'jobRequeue', ...own });
    const stopping = [1, 2, 3, 4, 5].map((index) => ledger.job(`${id}_${index}`).stopping);
    assert.deepEqual(stopping, ['requeued', 'requeued', 'requeued', 'requeued', null]);
  });

  test('noRequeue refuses a requeue', () => {
    const { ledger, own } = running({ noRequeue: true });
    assert.match(ledger.request({ type: 'jobRequeue', ...own }).message, /never to be requeued/);
  });
});

suite('finer dependencies', (test) => {
  test('a job waits for one task, and not for the rest of its array', () => {
    const { ledger, id } = running({ array: { range: '1-2' } });
    const [afterFirst, afterSecond] = [1, 2].map((index) => ledger.submit({ afterOk: [`${id}_${index}`] }));
    assert.equal(ledger.job(afterFirst!).message, `it waits for job ${id}_1`);
    ledger.finish(`${id}_1`);
    assert.deepEqual(ledger.schedule(), [afterFirst]);
    ledger.finish(`${id}_2`, 1);
    assert.equal(ledger.job(afterSecond!).reason, 'dependency-failed');
    ledger.change('jobRetry', `${id}_2`);
    assert.deepEqual(ledger.runAll(), [`${id}_2`, afterSecond]);
    assert.match(ledger.refusalOf({ afterOk: [`${id}_3`] }), /no such task/);
  });

  test('afterStart is met by a start', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 4 } });
    const first = ledger.submit();
    const second = ledger.submit({ afterStart: [first] });
    assert.deepEqual([ledger.schedule(), ledger.schedule()], [[first], []]);
    ledger.start(first);
    assert.deepEqual(ledger.schedule(), [second]);
  });

  test('singletons of one owner and name run one by one, even if one between them is cancelled', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 4 } });
    const [first, second, third, others] = ['ada', 'ada', 'ada', 'bob'].map((owner) =>
      ledger.submit({ name: 'nightly', singleton: true }, { owner }),
    );
    assert.deepEqual(ledger.run().sort(), [first, others]);
    ledger.change('jobCancel', second!);
    assert.deepEqual(ledger.run(), []);
    ledger.finish(first!, 1);
    assert.deepEqual(ledger.run(), [third]);
  });
});
