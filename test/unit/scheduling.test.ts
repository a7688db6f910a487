import assert from 'node:assert/strict';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { ShapeGroup } from '../../src/state/indexes/shapes.js';
import { sumUsage } from '../../src/state/queries.js';
import { callsOf } from '../support/calls.js';
import { Ledger, planAtOnce } from '../support/ledger.js';
import { suite } from '../support/suite.js';

const [minuteMs, gibibyte] = [60_000, 2 ** 30];

/** How many rows and shapes one pass reads. */
function readsOfPass({ state, now }: Ledger) {
  const pass = () => planAtOnce(state, now);
  return callsOf(state.jobs, 'get', pass) + callsOf(ShapeGroup.prototype, 'after', pass);
}

suite('scheduling', (test) => {
  test("goes by the queue's priority, then the job's, then age", () => {
    const ledger = Ledger.withWorker({ cpus: 5 });
    ledger.request({ type: 'queueCreate', name: 'urgent', settings: { priority: 1 } });
    const [old, large, young] = [ledger.submit(), ledger.submit({ memoryBytes: 5 }), ledger.submit()];
    const high = ledger.submit({ priority: 5 });
    const urgent = ledger.submit({ queue: 'urgent', priority: -5 });
    assert.deepEqual(ledger.schedule(), [urgent, high, old, large, young]);
  });

  test('a job that no free worker can launch does not hold up others of its shape', () => {
    const ledger = Ledger.withWorker({ cpus: 2 });
    const [stuck, other] = [ledger.submit(), ledger.submit()];
    const unableToLaunch = (job: number) => (`${job}` === stuck ? new Map([['w', 'a dropped mount']]) : undefined);
    assert.deepEqual(
      planAtOnce(ledger.state, ledger.now, { unableToLaunch }).assignments.map(({ id }) => id),
      [other],
    );
  });

  test('the room of a success that is on its way is given out, unless that success lets another job in', () => {
    const planned = (spec: JobSpec, prepare = (_ledger: Ledger, _id: string): unknown => 0) => {
      const ledger = Ledger.withWorker({ cpus: 1 });
      const id = ledger.submit(spec);
      const [running] = ledger.schedule();
      ledger.submit({ priority: 1 });
      prepare(ledger, id);
      const succeeding = new Map([['w', [{ id: running!, attempt: 1 }]]]);
      const { assignments } = planAtOnce(ledger.state, ledger.now, { succeeding });
      ledger.apply({ type: 'jobAssign', assignments });
      assert.equal(ledger.state.index.workers.get('w')!.attempts.size, 1, 'apply gives out no room that is not free');
      return assignments.length;
    };
    assert.equal(planned({}), 1);
    assert.equal(planned({ array: { range: '1-2' } }), 1);
    assert.equal(planned({ array: { range: '1-2', maxRunning: 1 } }), 0);
    assert.equal(
      planned({}, (ledger, id) => ledger.submit({ afterOk: [id] })),
      0,
    );
    assert.equal(
      planned({}, (ledger) => ledger.request({ type: 'queueUpdate', name: 'default', settings: { maxRunning: 2 } })),
      0,
    );
  });

  test('an update of the priority moves a job ahead', () => {
    const ledger = Ledger.withWorker({ cpus: 1 });
    const [, second] = [ledger.submit(), ledger.submit()];
    ledger.update(second, { priority: 1 });
    assert.deepEqual(ledger.schedule(), [second]);
  });

  test("a second owner's ten jobs start within one job's length behind a first owner's 100,000", () => {
    const ledger = Ledger.withWorker({ cpus: 16 });
    for (let count = 0; count < 100_000; count++) ledger.submit({}, { owner: 'first' });
    const running = ledger.schedule();
    const late = Array.from({ length: 10 }, () => ledger.submit({}, { owner: 'second' }));
    ledger.now += minuteMs;
    const started = running.flatMap((id) => (ledger.finish(id), ledger.schedule()));
    assert.deepEqual(started.slice(0, 10), late);
  });

  test('owners who are level take turns, and old use is forgotten', () => {
    const ledger = Ledger.withWorker({ cpus: 4 });
    const long = ledger.submit({}, { owner: 'a' });
    ledger.schedule();
    ledger.now += 60 * minuteMs;
    ledger.finish(long);
    ledger.now += 48 * 60 * minuteMs;
    for (const owner of ['a', 'b']) ledger.submit({ array: { range: '1-9' } }, { owner });
    assert.deepEqual(ledger.schedule(), ['2_1', '3_1', '2_2', '3_2']);
  });

  test('never gives out more memory, GPUs or named resources than a worker has', () => {
    const ledger = Ledger.withWorker({ cpus: 64, memoryBytes: 8 * gibibyte, gpus: 3, resources: { licence: 1 } });
    for (const need of [{ memoryBytes: 5 * gibibyte }, { gpus: 2 }, { resources: { licence: 1 } }]) {
      const [first, second] = [ledger.submit(need), ledger.submit(need)];
      assert.deepEqual(ledger.schedule(), [first]);
      ledger.apply({ type: 'jobAssign', assignments: [{ ...ledger.attemptOf(first), id: second }] });
      assert.equal(ledger.job(second).reason, 'resources');
      ledger.finish(first);
      assert.deepEqual(ledger.schedule(), [second]);
      ledger.finish(second);
    }
  });

  test('gives each job GPUs of its own, and takes them back', () => {
    const ledger = Ledger.withWorker({ cpus: 8, gpus: 4 });
    const gpusOf = (id: string) => ledger.state.job(id)!.progress.attempts.at(-1)!.gpus;
    const ids = [1, 2, 1].map((gpus) => ledger.submit({ gpus }));
    ledger.schedule();
    assert.deepEqual(ids.map(gpusOf), [[0], [1, 2], [3]]);
    for (const id of ['1', '3']) ledger.finish(id);
    const next = ledger.submit({ gpus: 2 });
    ledger.schedule();
    assert.deepEqual(gpusOf(next), [0, 3]);
  });

  test('a whole-machine job starts amid a stream of small ones', () => {
    const ledger = Ledger.withWorker({ cpus: 4 });
    ledger.submit({ array: { range: '1-4' } });
    const running = ledger.schedule();
    const large = ledger.submit({ cpus: 4 });
    for (const id of running) {
      ledger.submit();
      assert.deepEqual(ledger.schedule(), []);
      ledger.finish(id);
    }
    assert.deepEqual(ledger.schedule(), [large]);
  });

  test('a two-CPU job starts amid a stream of small ones, beside an old job with no time limit', () => {
    const ledger = Ledger.withWorker({ cpus: 4 });
    ledger.submit({ cpus: 2 });
    ledger.schedule();
    ledger.now += 1000;
    ledger.submit({ array: { range: '1-2' } });
    const running = ledger.schedule();
    const wide = ledger.submit({ cpus: 2, priority: 100 });
    ledger.submit({ array: { range: '1-1000' } });
    for (let ended = 0; ended < 100 && !running.includes(wide); ended++) {
      ledger.now += 60_000;
      ledger.finish(running.shift()!);
      running.push(...ledger.schedule());
    }
    assert.equal(ledger.job(wide).state, 'starting');
  });

  test('a whole-machine job in a queue with a limit starts amid streams of small ones', () => {
    const ledger = Ledger.withWorker({ cpus: 4 });
    ledger.join('x', { cpus: 4 });
    ledger.request({ type: 'queueCreate', name: 'q', settings: { priority: 1, maxRunning: 1 } });
    ledger.submit({ array: { range: '1-1000' }, timeLimitMs: 600_000 });
    const running = ledger.schedule();
    const large = ledger.submit({ queue: 'q', cpus: 4 });
    ledger.submit({ queue: 'q', array: { range: '1-1000' }, timeLimitMs: 60_000 });
    for (let ended = 0; ended < 200 && !running.includes(large); ended++) {
      ledger.now += 1000;
      ledger.finish(running.shift()!);
      running.push(...ledger.schedule());
    }
    assert.equal(ledger.job(large).state, 'starting');
  });

  test('jobs that fit nowhere since their worker was lost hold up nothing', () => {
    const ledger = Ledger.withWorker({ cpus: 2 });
    ledger.join('gpu', { cpus: 2, gpus: 1 });
    for (let count = 0; count < 1024; count++) ledger.submit({ gpus: 1, timeLimitMs: 60_000 + count });
    ledger.apply({ type: 'workerLost', worker: 'gpu', incarnation: 'i' });
    const fitting = ledger.submit();
    assert.deepEqual(ledger.schedule(), [fitting]);
  });

  test('fills in around a reservation only with jobs that end before it, or fit beside it', () => {
    const ledger = Ledger.withWorker({ cpus: 6 });
    ledger.submit({ cpus: 2, timeLimitMs: 10 * minuteMs });
    ledger.schedule();
    const blocked = ledger.submit({ cpus: 5 });
    const [tooLong, short, beside, oneTooMany] = [
      ledger.submit({ cpus: 2, timeLimitMs: 11 * minuteMs }),
      ledger.submit({ cpus: 2, timeLimitMs: 9 * minuteMs }),
      ledger.submit(),
      ledger.submit(),
    ];
    assert.deepEqual(ledger.schedule(), [short, beside]);
    assert.deepEqual(ledger.schedule(), []);
    assert.deepEqual(
      [blocked, tooLong, oneTooMany].map((id) => ledger.job(id).reason),
      ['resources', 'resources', 'priority'],
    );
  });

  test('1,000 jobs that fit nowhere hold up nothing, and start once a worker is large enough', () => {
    const ledger = Ledger.withWorker({ cpus: 2 });
    for (let count = 0; count < 1000; count++) ledger.submit({ cpus: 3 + count });
    const fitting = ledger.submit();
    assert.deepEqual(ledger.schedule(), [fitting]);
    assert.deepEqual([ledger.job('1').reason, ledger.job('1').message], ['unsatisfiable', 'no worker has 3 CPUs']);
    ledger.join('large', { cpus: 3 });
    assert.deepEqual(ledger.schedule(), ['1']);
  });

  for (const [kind, specOf] of Object.entries({
    alike: () => ({}),
    'all different': (count: number) => ({ timeLimitMs: minuteMs + count }),
    'of different priorities': (priority: number) => ({ priority }),
    'all different, and blocked': (count: number) => ({ memoryBytes: gibibyte - count }),
  })) {
    test(`a pass costs the same over 2,000 jobs as over 20,000 that are ${kind}`, () => {
      const [shallow, deep] = [2000, 20_000].map((depth) => {
        const ledger = Ledger.withWorker({ cpus: 4, memoryBytes: gibibyte });
        for (let count = 0; count < depth; count++) ledger.submit(specOf(count));
        return readsOfPass(ledger);
      });
      assert.ok(shallow! > 0);
      assert.equal(deep, shallow);
    });
  }

  test('says why each job waits', () => {
    const ledger = new Ledger();
    const reasonOf = (id: string) => ledger.job(id).reason;
    const failing = ledger.submit({ retries: 1 });
    assert.equal(ledger.job(failing).message, 'the cluster has no worker');
    ledger.join('w', { cpus: 4 });
    ledger.request({ type: 'queueCreate', name: 'narrow', settings: { maxRunning: 1 } });
    ledger.request({ type: 'queueCreate', name: 'paused', settings: {} });
    ledger.request({ type: 'queueUpdate', name: 'paused', settings: { paused: true } });
    const [, behind] = [ledger.submit({ queue: 'narrow' }), ledger.submit({ queue: 'narrow' })];
    const array = ledger.submit({ array: { range: '1-2', maxRunning: 1 } });
    const others = [{ hold: true }, { afterAny: [failing] }, { queue: 'paused' }].map((spec) => ledger.submit(spec));
    ledger.schedule();
    ledger.finish(failing, 1);
    assert.deepEqual([failing, behind, `${array}_2`, ...others].map(reasonOf), [
      'backoff',
      'throttled',
      'throttled',
      'held',
      'dependency',
      'queue-paused',
    ]);
  });

  test('backs off for twice as long each time, and never shows a failure in between', () => {
    const ledger = Ledger.withWorker();
    const id = ledger.submit({ retries: 3 });
    for (const backoffMs of [1000, 2000, 4000]) {
      assert.deepEqual(ledger.schedule(), [id]);
      assert.deepEqual(
        ledger.finish(id, 1).events.map(({ type }) => type),
        ['job.requeued'],
      );
      ledger.now += backoffMs - 1;
      ledger.upkeep();
      assert.deepEqual(ledger.schedule(), []);
      ledger.now += 1;
      ledger.upkeep();
    }
  });

  test('usage is summed by owner, queue and period, and outlives a purge', () => {
    const ledger = Ledger.withWorker({ cpus: 4, gpus: 1 });
    const id = ledger.submit({ cpus: 4, gpus: 1 }, { owner: 'a' });
    ledger.schedule();
    const secondHour = new Date(ledger.now + 60 * minuteMs).toISOString();
    ledger.now += 90 * minuteMs;
    ledger.finish(id);
    ledger.apply({ type: 'purge', jobs: [Number(id)], receipts: [] });
    const hours = (query: object) =>
      allAtOnce(sumUsage(ledger.state, query)).usage.map(({ owner, queue, cpuHours, gpuHours }) => [
        owner,
        queue,
        cpuHours,
        gpuHours,
      ]);
    assert.equal(ledger.state.jobs.size, 0);
    assert.deepEqual(hours({}), [['a', 'default', 6, 1.5]]);
    assert.deepEqual(hours({ since: secondHour }), [['a', 'default', 2, 0.5]]);
    assert.deepEqual(hours({ until: secondHour }), [['a', 'default', 4, 1]]);
    assert.deepEqual(hours({ owner: 'b' }), []);
  });

  test('a worker of level 1 gets a job with a context, but none with patterns, which it would not expand', () => {
    const ledger = new Ledger().upgrade().join('old', { cpus: 2 });
    const patterned = ledger.submit({ envPatterns: { WHERE: '{worker}' } });
    const plain = ledger.submit({ context: { umask: 0o27 } });
    assert.deepEqual(ledger.schedule(), [plain]);
    assert.deepEqual(ledger.join('new', { cpus: 2 }, {}).schedule(), [patterned]);
    assert.equal(ledger.job(patterned).worker, 'new');
  });
});
