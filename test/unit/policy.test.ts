import assert from 'node:assert/strict';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { Ledger, planAtOnce } from '../support/ledger.js';
import { suite } from '../support/suite.js';

const [hourMs, gibibyte] = [3_600_000, 2 ** 30];

const lab = () =>
  Ledger.withWorkers({
    cpu: { cpus: 4, labels: ['ssd'] },
    old: { cpus: 4, gpus: 2, gpuTypes: ['v100', 'v100'], labels: ['gpu'] },
    new: { cpus: 4, gpus: 2, gpuTypes: ['t4', 'a100-sxm4-80gb'], labels: ['gpu', 'ssd'] },
  });

suite('where a job runs', (test) => {
  const placements: [JobSpec, string][] = [
    [{}, 'cpu'],
    [{ require: ['gpu', 'ssd'] }, 'new'],
    [{ require: ['none|gpu'], notOn: ['old'] }, 'new'],
    [{ on: ['old'] }, 'old'],
    [{ gpus: 2, gpuType: 'V100' }, 'old'],
  ];
  for (const [spec, worker] of placements) {
    test(`${JSON.stringify(spec)} goes to ${worker}`, () => {
      const ledger = lab();
      const id = ledger.submit(spec);
      ledger.schedule();
      assert.equal(ledger.job(id).worker, worker);
    });
  }

  test('a GPU of a type is that GPU, and is given once', () => {
    const ledger = lab();
    const [first, second] = [0, 0].map(() => ledger.submit({ gpus: 1, gpuType: 'a100' }));
    assert.deepEqual(ledger.schedule(), [first]);
    assert.deepEqual(ledger.state.job(first!)!.progress.attempts[0]!.gpus, [1]);
    assert.equal(ledger.job(second!).reason, 'resources');
  });

  test('what nothing can run says why, and starts once a worker can', () => {
    const ledger = lab();
    const ids = [{ require: ['tape'] }, { gpus: 1, gpuType: 'h100' }].map((spec) => ledger.submit(spec));
    assert.deepEqual(ledger.schedule(), []);
    assert.deepEqual(
      ids.map((id) => ledger.job(id).message),
      ['no worker has tape, and is open to the queue default', 'no worker has 1 CPU, 1 GPU, 1 of the type h100'],
    );
    ledger.join('next', { cpus: 2, gpus: 1 }, { labels: ['tape'], gpuTypes: ['h100'] });
    assert.deepEqual(ledger.schedule(), ids);
  });

  test('a job that only a dedicated queue could run is pointed to it', () => {
    const ledger = lab();
    ledger.queue('gpu', { require: ['gpu'], dedicated: true });
    assert.match(ledger.job(ledger.submit({ gpus: 1 })).message!, /; try the queue gpu$/);
    assert.doesNotMatch(ledger.job(ledger.submit({ gpus: 3 })).message!, /try/);
  });

  test('an exclusive job needs a worker of at least its size', () => {
    const ledger = Ledger.withWorkers({ small: { cpus: 2 }, large: { cpus: 64, gpus: 8 } });
    const ids = [{ cpus: 32 }, { gpus: 4 }].map((size) => ledger.submit({ exclusive: true, ...size }));
    ledger.apply({ type: 'jobAssign', assignments: [{ id: ids[0]!, attempt: 1, worker: 'small', incarnation: 'i' }] });
    ledger.schedule();
    assert.deepEqual(
      ids.map((id) => ledger.job(id).worker),
      ['large', null],
    );
  });

  test("an exclusive job goes to a worker within its owner's limit, or says that there is none", () => {
    const ledger = Ledger.withWorkers({ large: { cpus: 64 }, small: { cpus: 4 } });
    ledger.queue('default', { maxCpusPerOwner: 8 });
    const [tooLarge, fitting] = [6, 1].map((cpus) => ledger.submit({ exclusive: true, cpus }));
    assert.deepEqual([ledger.schedule(), ledger.job(fitting!).worker], [[fitting], 'small']);
    ledger.finish(fitting!);
    assert.match(ledger.job(tooLarge!).message!, /allows each owner 8 CPUs, and as an exclusive job this takes 64/);
  });

  test('a plain job over a limit that was lowered is not called exclusive', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 8 } });
    const id = ledger.submit({ cpus: 4 });
    ledger.queue('default', { maxCpusPerOwner: 2 });
    assert.equal(ledger.job(id).message, 'the queue default allows each owner 2 CPUs, and admin holds 0');
  });

  test('a grace counts when a job is to end before a reservation', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 2 } });
    ledger.submit({ timeLimitMs: hourMs / 2 });
    ledger.run();
    ledger.submit({ cpus: 2 });
    const [, prompt] = [hourMs, 1000].map((graceMs) => ledger.submit({ timeLimitMs: 60_000, graceMs }));
    assert.deepEqual(ledger.schedule(), [prompt]);
  });

  test("a job that names no time limit has that of its present queue, and a running task keeps its own queue's", () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 1 } });
    ledger.queue('short', { maxTimeLimitMs: hourMs });
    ledger.queue('long', { maxTimeLimitMs: 48 * hourMs });
    const moved = ledger.submit({ queue: 'short', hold: true });
    const limitIn = (queue: string, timeLimitMs?: number) => {
      assert.equal(ledger.update(moved, { queue, ...(timeLimitMs && { timeLimitMs }) }).message, '');
      return ledger.job(moved).timeLimitMs;
    };
    assert.deepEqual(
      [limitIn('long'), limitIn('default'), limitIn('short'), limitIn('short', 5000), limitIn('long')],
      [48 * hourMs, null, hourMs, 5000, 5000],
    );

    const array = ledger.submit({ queue: 'short', array: { range: '1-2' } });
    const [task] = ledger.run();
    ledger.update(array, { queue: 'default', timeLimitMs: null });
    assert.equal(ledger.state.job(task!)!.progress.attempts[0]!.timeLimitMs, hourMs);
  });

  test('an exclusive job waits for an empty worker, and shares it with nobody', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 4, gpus: 2 } });
    const small = ledger.submit();
    ledger.run();
    const [alone, later] = [ledger.submit({ exclusive: true }), ledger.submit()];
    assert.deepEqual(ledger.run(), []);
    ledger.finish(small);
    assert.deepEqual([ledger.run(), ledger.run(), ledger.job(later).reason], [[alone], [], 'resources']);
    assert.deepEqual(ledger.state.job(alone)!.progress.attempts[0]!.gpus, [0, 1]);
  });

  test('a dedicated queue keeps other work off its workers', () => {
    const ledger = lab();
    ledger.queue('gpu', { require: ['gpu'], dedicated: true, minGpus: 1 });
    ledger.submit({ array: { range: '1-99' } });
    assert.deepEqual(new Set(ledger.run().map((id) => ledger.job(id).worker)), new Set(['cpu']));
    assert.match(ledger.refusalOf({ queue: 'gpu' }), /only jobs that ask for GPUs/);
    ledger.submit({ queue: 'gpu', gpus: 1, array: { range: '1-9' } });
    assert.equal(ledger.run().length, 4);
  });
});

suite('who may have how much', (test) => {
  const policy = { owners: ['ada'], maxTimeLimitMs: hourMs, maxPriority: 5, maxCpusPerOwner: 3, maxGpusPerOwner: 1 };
  const breaches = [{ timeLimitMs: 2 * hourMs }, { priority: 6 }, { cpus: 4 }, { gpus: 2 }];

  test('a submit, an update and a retry meet the same rules', () => {
    const ledger = lab();
    ledger.queue('strict', policy);
    assert.match(ledger.refusalOf({ queue: 'strict' }, 'bob'), /not open to bob/);
    const [held, ended] = [0, 0].map(() => ledger.submit({ queue: 'strict', hold: true }, { owner: 'ada' }));
    ledger.change('jobCancel', ended!);
    for (const updates of breaches) {
      const outside = ledger.submit({ ...updates, hold: true }, { owner: 'ada' });
      const refusal = ledger.refusalOf({ queue: 'strict', ...updates }, 'ada');
      assert.match(refusal, /^the queue strict allows/);
      assert.equal(ledger.update(held!, updates).message, refusal);
      assert.equal(ledger.update(outside, { queue: 'strict' }).message, refusal);
      assert.equal(ledger.request({ type: 'jobRetry', id: ended!, isAdmin: true, updates }).message, refusal);
    }
    assert.equal(ledger.update(held!, { timeLimitMs: null }).code, 'forbidden');
  });

  test("a job that names no time limit gets its queue's default, or else its longest", () => {
    const ledger = lab();
    ledger.queue('both', { defaultTimeLimitMs: 1000, maxTimeLimitMs: hourMs });
    ledger.queue('longest', { maxTimeLimitMs: hourMs });
    const limitIn = (queue: string) => ledger.job(ledger.submit({ queue })).timeLimitMs;
    assert.deepEqual(['both', 'longest', 'default'].map(limitIn), [1000, hourMs, null]);
  });

  test('an owner at her limit waits and holds up nobody, and apply checks that again', () => {
    const ledger = lab();
    ledger.queue('default', { maxGpusPerOwner: 2 });
    const hers = ledger.submit({ gpus: 1, array: { range: '1-9' } }, { owner: 'ada' });
    assert.equal(ledger.run().length, 2);
    assert.equal(ledger.job(`${hers}_3`).reason, 'limit');
    ledger.apply({
      type: 'jobAssign',
      assignments: [{ id: `${hers}_3`, attempt: 1, worker: 'new', incarnation: 'i' }],
    });
    const his = ledger.submit({ gpus: 1 }, { owner: 'bob' });
    assert.deepEqual([ledger.run(), ledger.job(`${hers}_3`).state], [[his], 'pending']);
  });

  test('a pool is counted across the cluster, and small draws cannot starve a large one', () => {
    const ledger = lab();
    ledger.request({ type: 'poolSet', name: 'matlab', count: 2 });
    const submit = (matlab: number) => ledger.submit({ cpus: 4, resources: { matlab } });
    const [one, two, small, tooMany] = [submit(1), submit(2), submit(1), submit(3)];
    assert.deepEqual(ledger.run(), [one]);
    assert.deepEqual(
      [ledger.job(two).reason, ledger.job(tooMany).message],
      ['resources', 'the pool matlab has only 2'],
    );
    ledger.finish(one);
    assert.deepEqual(ledger.run(), [two]);
    ledger.apply({ type: 'jobAssign', assignments: [{ id: small, attempt: 1, worker: 'new', incarnation: 'i' }] });
    assert.equal(ledger.job(small).state, 'pending');
  });

  test('an owner who has had only CPUs gets the next GPU, behind a thousand tasks of another', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 64, gpus: 2 } });
    ledger.submit({ cpus: 60 }, { owner: 'bob' });
    ledger.submit({ gpus: 1, array: { range: '1-1000' } }, { owner: 'ada' });
    const task = ledger.run().find((id) => id.includes('_'))!;
    const his = ledger.submit({ gpus: 1 }, { owner: 'bob' });
    ledger.now += hourMs;
    ledger.finish(task);
    assert.deepEqual(ledger.run(), [his]);
  });

  test('memory counts towards a share as CPUs do', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 8, memoryBytes: 64 * gibibyte } });
    const ids = [
      ledger.submit({ memoryBytes: 60 * gibibyte }, { owner: 'ada' }),
      ledger.submit({ cpus: 4 }, { owner: 'bob' }),
    ];
    ledger.run();
    ledger.now += hourMs;
    for (const id of ids) ledger.finish(id);
    const [, his] = ['ada', 'bob'].map((owner) => ledger.submit({ cpus: 8 }, { owner }));
    assert.deepEqual(ledger.run(), [his]);
  });
});

suite('when, and with what', (test) => {
  test('a job begins no sooner than it asked', () => {
    const ledger = lab();
    const id = ledger.submit({ beginAt: new Date(ledger.now + hourMs).toISOString() });
    ledger.wait(hourMs - 1000);
    assert.deepEqual([ledger.schedule(), ledger.job(id).reason], [[], 'begin']);
    ledger.wait(1000);
    assert.deepEqual(ledger.schedule(), [id]);
  });

  test('a full cluster still gives the next job an estimate', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 1 } });
    const [, next] = [ledger.submit({ timeLimitMs: hourMs }), ledger.submit()];
    ledger.run();
    assert.equal(
      planAtOnce(ledger.state, ledger.now, { looksAhead: true }).expectedStarts.get(next),
      ledger.now + hourMs,
    );
  });

  test('a job is resized only while it holds no worker, and gives back what it took', () => {
    const ledger = lab();
    const id = ledger.submit({ memoryBytes: gibibyte });
    ledger.run();
    assert.equal(ledger.update(id, { cpus: 2 }).code, 'conflict');
    ledger.finish(id, 137);
    ledger.request({ type: 'jobRetry', id, isAdmin: true, updates: { memoryBytes: 8 * gibibyte, gpus: 1 } });
    ledger.run();
    const { used } = ledger.state.index.workers.get(ledger.job(id).worker!)!;
    assert.deepEqual([used.get('memoryBytes'), used.get('gpus')], [8 * gibibyte, 1]);
    ledger.finish(id);
    assert.deepEqual(new Set(used.values()), new Set([0]));
  });

  test('one task can be held, and the rest go on', () => {
    const ledger = lab();
    const id = ledger.submit({ array: { range: '1-3' } });
    ledger.change('jobHold', `${id}_2`);
    assert.deepEqual([ledger.runAll(), ledger.job(id).reason], [[`${id}_1`, `${id}_3`], 'held']);
    ledger.change('jobRelease', id);
    assert.deepEqual([ledger.runAll(), ledger.job(id).state], [[`${id}_2`], 'done']);
  });

  test('a task that was cancelled by itself is spared by every retry of its array', () => {
    const ledger = lab();
    const id = ledger.submit({ array: { range: '1-3' } });
    ledger.change('jobCancel', `${id}_2`);
    ledger.runAll((task) => Number(task === `${id}_3`));
    ledger.change('jobRetry', id);
    assert.deepEqual(ledger.runAll(), [`${id}_3`]);
    assert.match(ledger.change('jobRetry', id).message, /retry a cancelled task by its own id/);
    assert.deepEqual(ledger.runAll(), []);
  });

  test('an array that has begun says why its next task waits', () => {
    const ledger = lab();
    const id = ledger.submit({ array: { range: '1-2', maxRunning: 1 } });
    const [first] = ledger.run();
    ledger.request({ type: 'queueUpdate', name: 'default', settings: { paused: true } });
    ledger.finish(first!);
    assert.deepEqual([ledger.job(id).state, ledger.job(id).reason], ['running', 'queue-paused']);
  });
});
