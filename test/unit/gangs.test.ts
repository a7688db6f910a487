import assert from 'node:assert/strict';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { sumUsage } from '../../src/state/queries.js';
import { Ledger, planAtOnce } from '../support/ledger.js';
import { suite } from '../support/suite.js';

const minuteMs = 60_000;
const threeWorkers = (cpus = 2) => Ledger.withWorkers({ a: { cpus }, b: { cpus }, c: { cpus } });
const heldBy = (ledger: Ledger, id: string) =>
  [...ledger.state.index.workers].filter(([, { attempts }]) => attempts.has(id)).map(([name]) => name);

suite('gangs', (test) => {
  test('two that cannot both fit never hold half each', () => {
    const ledger = threeWorkers();
    const [first, second] = [ledger.submit({ nodes: 2, cpus: 2 }), ledger.submit({ nodes: 2, cpus: 2 })];
    assert.deepEqual(ledger.run(), [first]);
    assert.deepEqual([heldBy(ledger, first), heldBy(ledger, second)], [['a', 'b'], []]);
    assert.equal(ledger.job(second).message, '1 of the 2 workers that it needs have 2 CPUs free');
    ledger.finish(first);
    ledger.stopped(first, ['b']);
    assert.deepEqual(ledger.schedule(), [second]);
  });

  test('a plan that has gone stale on one worker is carried out on none', () => {
    const ledger = threeWorkers();
    const id = ledger.submit({ nodes: 3 });
    const { assignments } = planAtOnce(ledger.state, ledger.now);
    ledger.request({ type: 'workerDrain', name: 'c', draining: true });
    ledger.apply({ type: 'jobAssign', assignments });
    assert.deepEqual([ledger.job(id).state, heldBy(ledger, id)], ['pending', []]);
  });

  test('a plan that names a worker twice is turned down', () => {
    const ledger = threeWorkers();
    const id = ledger.submit({ nodes: 2 });
    const a = { worker: 'a', incarnation: 'i' };
    ledger.apply({ type: 'jobAssign', assignments: [{ id, attempt: 1, ...a, others: [a] }] });
    assert.deepEqual(heldBy(ledger, id), []);
  });

  test('one that waits has workers reserved, and only jobs that end before its start go around it', () => {
    const ledger = threeWorkers();
    const long = ledger.submit({ cpus: 2, timeLimitMs: 10 * minuteMs });
    ledger.run();
    const gang = ledger.submit({ nodes: 3, cpus: 2 });
    const [tooLong, endless] = [ledger.submit({ timeLimitMs: 11 * minuteMs }), ledger.submit()];
    const short = ledger.submit({ timeLimitMs: 9 * minuteMs });
    assert.equal(planAtOnce(ledger.state, ledger.now).expectedStarts.get(gang), ledger.now + 10 * minuteMs);
    assert.deepEqual(ledger.run(), [short]);
    assert.deepEqual([ledger.job(tooLong).reason, ledger.job(endless).reason], ['priority', 'priority']);
    for (const id of [short, long]) ledger.finish(id);
    assert.deepEqual(ledger.schedule(), [gang]);
  });

  test('one starts amid a stream of small jobs that have no time limit', () => {
    const ledger = threeWorkers();
    ledger.submit({ array: { range: '1-6' } });
    const running = ledger.run();
    const gang = ledger.submit({ nodes: 2, cpus: 2 });
    ledger.submit({ array: { range: '1-1000' } });
    for (let ended = 0; ended < 12 && !running.includes(gang); ended++) {
      ledger.now += 1000;
      ledger.finish(running.shift()!);
      running.push(...ledger.run());
    }
    assert.equal(ledger.job(gang).state, 'running');
  });

  test('the loss of one worker stops the rest, and ends the attempt once', () => {
    const ledger = threeWorkers();
    const id = ledger.submit({ nodes: 3 });
    ledger.run();
    const types = ledger.apply({ type: 'workerLost', worker: 'b', incarnation: 'i' }).events.map(({ type }) => type);
    assert.deepEqual(types, ['worker.lost', 'job.stopping']);
    assert.deepEqual([ledger.job(id).state, ledger.job(id).stopping], ['running', 'worker-lost']);
    ledger.stopped(id, ['a']);
    assert.deepEqual(heldBy(ledger, id), ['c']);
    ledger.stopped(id, ['c']);
    const { state, reason, message, attempts, workers } = ledger.job(id);
    assert.deepEqual([state, reason, attempts.length, workers], ['failed', 'worker-lost', 1, ['a', 'b', 'c']]);
    assert.match(message!, /worker b/);
  });

  test('a failed launch names its worker, and the command never counts as started', () => {
    const ledger = threeWorkers();
    const id = ledger.submit({ nodes: 2 });
    ledger.schedule();
    const failure = { type: 'jobFail', ...ledger.attemptOf(id) } as const;
    ledger.apply({ ...failure, worker: 'b', reason: 'launch-failed', message: 'cannot enter /data' });
    ledger.apply({ ...failure, reason: 'worker-lost', message: 'it has no record of it' });
    const { state, reason, message, startedAt } = ledger.job(id);
    assert.deepEqual(
      [state, reason, message, startedAt],
      ['failed', 'launch-failed', 'on b: cannot enter /data', null],
    );
  });

  test('usage counts every allocation, and a pool is drawn on once', () => {
    const ledger = Ledger.withWorkers({ a: { cpus: 4, gpus: 2 }, b: { cpus: 4, gpus: 2 } });
    ledger.request({ type: 'poolSet', name: 'licence', count: 1 });
    const id = ledger.submit({ nodes: 2, cpus: 3, gpus: 1, resources: { licence: 1 } });
    assert.deepEqual(ledger.run(), [id]);
    ledger.now += 60 * minuteMs;
    ledger.finish(id);
    ledger.stopped(id, ['b']);
    const [{ cpuHours, gpuHours } = assert.fail()] = allAtOnce(sumUsage(ledger.state, {})).usage;
    assert.deepEqual([ledger.job(id).state, cpuHours, gpuHours, ledger.job(id).usage.cpuMs], ['done', 6, 2, 10]);
  });

  test('a worker of the first release gets no part of one', () => {
    const ledger = Ledger.withWorkers({ a: { cpus: 1 } }).join('old', { cpus: 1 });
    const id = ledger.submit({ nodes: 2 });
    assert.deepEqual([ledger.schedule(), ledger.job(id).reason], [[], 'unsatisfiable']);
  });

  test('an attempt that a cancel ends on another worker first was cancelled, and not signalled', () => {
    const ledger = Ledger.withWorkers({ a: { cpus: 1 }, b: { cpus: 1 } });
    const id = ledger.submit({ nodes: 2 });
    ledger.run();
    ledger.change('jobCancel', id);
    ledger.stopped(id, ledger.job(id).workers.toReversed(), 0);
    const { reason, exitCode, message } = ledger.job(id).attempts[0]!;
    assert.deepEqual([reason, exitCode, message], ['cancelled', 0, null]);
  });

  test('a limit that one worker has passed stands, though it stops the launch on another', () => {
    const ledger = Ledger.withWorkers({ a: { cpus: 1 }, b: { cpus: 1 } });
    const id = ledger.submit({ nodes: 2, timeLimitMs: 100 });
    ledger.schedule();
    const other = { ...ledger.attemptOf(id), worker: ledger.job(id).workers[1]! };
    const excess = { usage: { cpuMs: 0, maxRssBytes: 0 }, exceeded: 'time-limit' } as const;
    ledger.apply({ type: 'jobUsage', ...other, ...excess });
    ledger.apply({ type: 'jobFinish', ...other, ...excess, exitCode: null, signal: 'SIGTERM', wasStopped: true });
    ledger.failLaunch(id, 'stopped');
    assert.deepEqual([ledger.job(id).state, ledger.job(id).reason], ['failed', 'time-limit']);
  });
});
