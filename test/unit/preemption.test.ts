import assert from 'node:assert/strict';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { copyThroughSnapshot, Ledger, planAtOnce } from '../support/ledger.js';
import { suite } from '../support/suite.js';

/** The jobs start in this order, a second apart. */
function busy(workers: Parameters<typeof Ledger.withWorkers>[0], specs: JobSpec[]) {
  const ledger = Ledger.withWorkers(workers);
  ledger.queue('safe', {});
  ledger.queue('urgent', { priority: 1, preempts: ['default'] });
  const ids = specs.map((spec) => {
    const id = ledger.submit(spec);
    assert.deepEqual(ledger.run(), [id]);
    ledger.now += 1000;
    return id;
  });
  const victims = () => ids.filter((id) => ledger.job(id).stopping === 'preempted');
  return { ledger, ids, victims };
}

const ofCpus = (...counts: number[]) => counts.map((cpus) => ({ cpus }));

suite('preemption', (test) => {
  const choices: [held: number[], wanted: number, stopped: string[]][] = [
    [[2, 2, 2, 2], 2, ['4']],
    [[2, 2, 2, 2], 3, ['3', '4']],
    [[4, 1, 1, 1, 1], 3, ['1']],
    [[4, 3, 1], 3, ['2']],
    [[4, 2, 1, 1], 5, ['1', '4']],
  ];
  for (const [held, cpus, stopped] of choices) {
    test(`stops the fewest and youngest of ${held.join(', ')} CPUs for ${cpus}`, () => {
      const { ledger, victims } = busy({ w: { cpus: 8 } }, ofCpus(...held));
      ledger.submit({ queue: 'urgent', cpus });
      for (let pass = 0; pass < 3; pass++) ledger.schedule();
      assert.deepEqual(victims(), stopped);
    });
  }

  test('does not take what is reserved for a job ahead, unless it could preempt that job too', () => {
    for (const queue of ['safe', 'default']) {
      const { ledger } = busy({ a: { cpus: 2 }, b: { cpus: 1 } }, [{ queue: 'safe' }, { on: ['b'] }]);
      ledger.queue(queue, { priority: 2 });
      ledger.submit({ queue, cpus: 2 });
      const small = ledger.submit({ queue: 'urgent', on: ['a'] });
      assert.deepEqual([...ledger.schedule(), ...ledger.schedule()], queue === 'safe' ? [] : [small]);
    }
  });

  test('a queue that is deleted is no longer preempted', () => {
    const { ledger } = busy({}, []);
    ledger.queue('urgent', { preempts: ['default', 'safe'] });
    ledger.request({ type: 'queueDelete', name: 'safe' });
    assert.deepEqual(ledger.state.queues.get('urgent')!.preempts, ['default']);
  });

  test('chooses the worker where it costs least', () => {
    const { ledger, victims } = busy({ a: { cpus: 2 }, b: { cpus: 2 } }, ofCpus(2, 1, 1));
    ledger.submit({ queue: 'urgent', cpus: 2 });
    ledger.schedule();
    assert.deepEqual(victims(), ['1']);
  });

  test('a victim that is stopped before it starts was preempted, and waits again even if it may not be requeued', () => {
    const { ledger } = busy({ w: { cpus: 1 } }, []);
    const id = ledger.submit({ noRequeue: true });
    ledger.schedule();
    ledger.submit({ queue: 'urgent' });
    ledger.schedule();
    ledger.failLaunch(id, 'stopped');
    assert.deepEqual([ledger.job(id).state, ledger.job(id).attempts[0]!.reason], ['pending', 'preempted']);
  });

  test('a victim waits again at no cost in retries, unless it may not be requeued', () => {
    const { ledger, ids } = busy({ w: { cpus: 2 } }, [{}, { noRequeue: true }]);
    ledger.submit({ queue: 'urgent', cpus: 2 });
    ledger.schedule();
    for (const id of ids) ledger.stopped(id, undefined, 0);
    const ends = ids.map((id) => [ledger.job(id).state, ledger.job(id).attempts[0]!.reason]);
    assert.deepEqual(ends, [
      ['pending', 'preempted'],
      ['failed', 'preempted'],
    ]);
  });

  test('stops nothing for a job that still would not fit', () => {
    const { ledger, victims } = busy({ w: { cpus: 4 } }, [{ cpus: 2 }, { cpus: 2, queue: 'safe' }]);
    const tooLarge = ledger.submit({ queue: 'urgent', cpus: 3 });
    ledger.submit({ queue: 'urgent', nodes: 2 });
    ledger.request({ type: 'poolSet', name: 'licence', count: 0 });
    ledger.submit({ queue: 'urgent', resources: { licence: 1 } });
    ledger.schedule();
    const preemptions = [{ id: tooLarge, attempt: 1, workers: ['w'], victims: [{ id: '1', attempt: 1 }] }];
    ledger.apply({ type: 'jobAssign', assignments: [], preemptions });
    assert.deepEqual(victims(), []);
  });

  test('the room goes to the job that it was made for, under a new leader too', () => {
    const { ledger, ids } = busy({ w: { cpus: 2 } }, ofCpus(1, 1));
    const id = ledger.submit({ queue: 'urgent', cpus: 2 });
    ledger.schedule();
    const rival = ledger.submit({ queue: 'urgent', priority: 9 });
    ledger.stopped(ids[0]!);
    ledger.state = copyThroughSnapshot(ledger.state);
    assert.deepEqual(
      planAtOnce(ledger.state, ledger.now, { available: [] }).preemptions,
      [],
      'while the worker is silent',
    );
    ledger.apply({ type: 'jobAssign', assignments: [{ id: rival, attempt: 1, worker: 'w', incarnation: 'i' }] });
    assert.deepEqual(ledger.schedule(), []);
    assert.match(ledger.job(id).message!, /waits for preempted jobs to stop on w/);
    ledger.stopped(ids[1]!);
    assert.deepEqual(ledger.schedule(), [id]);
  });

  test('the room is free again once its job is cancelled, held or resized', () => {
    const acts = [
      (ledger: Ledger, id: string) => ledger.change('jobCancel', id),
      (ledger: Ledger, id: string) => ledger.change('jobHold', id),
      (ledger: Ledger, id: string) => ledger.update(id, { cpus: 9 }),
    ];
    for (const act of acts) {
      const { ledger, ids } = busy({ w: { cpus: 2 } }, ofCpus(2));
      const id = ledger.submit({ queue: 'urgent', cpus: 2 });
      ledger.schedule();
      act(ledger, id);
      ledger.stopped(ids[0]!);
      assert.deepEqual([...ledger.schedule(), ...ledger.schedule()], ids);
    }
  });

  test('a gang makes room on all its workers at once', () => {
    const { ledger, ids, victims } = busy({ a: { cpus: 1 }, b: { cpus: 1 }, c: { cpus: 1 } }, ofCpus(1, 1, 1));
    const gang = ledger.submit({ queue: 'urgent', nodes: 2 });
    ledger.schedule();
    assert.deepEqual(victims(), ids.slice(1));
    for (const id of victims()) ledger.stopped(id);
    assert.deepEqual([ledger.schedule(), ledger.job(gang).workers.sort()], [[gang], ['b', 'c']]);
  });

  test('queues cannot preempt each other in a circle', () => {
    const { ledger } = busy({}, []);
    assert.match(ledger.queue('default', { preempts: ['urgent'] }).message, /would preempt itself/);
  });
});
