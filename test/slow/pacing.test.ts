// What the leader's thread is asked to do at once. These count work; the benchmark times it.
import assert from 'node:assert/strict';
import { Bin } from '../../src/scheduler/bins.js';
import { SimCluster } from '../sim/cluster.js';
import { callsOf } from '../support/calls.js';
import { Ledger, planAtOnce } from '../support/ledger.js';
import { suite } from '../support/suite.js';

const script = '#'.repeat(950_000);

function withWorkers(count: number, cpus: number, settings = {}) {
  const cluster = SimCluster.formed({ settings });
  for (let index = 0; index < count; index++) cluster.addWorker({ cpus }).start();
  cluster.advance(1000);
  return cluster;
}

suite('pacing', (test) => {
  test("an array's text goes to a worker once, and again only over a new connection", () => {
    const cluster = withWorkers(1, 384);
    let copies = 0;
    cluster.network.onSend = (_from, _to, channel, text) =>
      (copies += Number(channel === 'worker' && text.includes(script)));
    const submit = () => cluster.submit({ script, array: { range: '1-800' } });
    assert.equal(cluster.finished(submit()).state, 'done');
    assert.equal(copies, 1);
    const id = submit();
    cluster.until('some starts', () => cluster.executions.length > 900);
    cluster.leader().restart();
    assert.deepEqual([cluster.finished(id).state, cluster.executions.length, copies], ['done', 1600, 3]);
  });

  test('a worker is told to forget texts that it has no room for, and is sent them again', () => {
    const cluster = withWorkers(1, 40);
    const forgotten: number[] = [];
    cluster.network.onSend = (_from, _to, channel, text) =>
      channel === 'worker' && forgotten.push(...(JSON.parse(text).forget ?? []));
    const spec = { command: ['sleep', '2000', '0', script], array: { range: '1-2', maxRunning: 1 } };
    const ids = Array.from({ length: 20 }, () => cluster.submit(spec));
    for (const id of ids) assert.equal(cluster.finished(id).state, 'done');
    assert.ok(forgotten.includes(1) && cluster.executions.every(({ command }) => command[3] === script));
  });

  test('launches wait for answers: by count and size for one worker, and by size for all', () => {
    for (const [workers, spec, most] of [
      [1, { command: ['true'] }, 64],
      [1, { script }, 3],
      [30, { script }, 36],
    ] as const) {
      const cluster = withWorkers(workers, workers === 1 ? 100 : 2);
      const jobs = 'script' in spec ? Math.max(10, 2 * workers) : 100;
      cluster.do('pauseQueue', { name: 'default' });
      const ids = Array.from({ length: jobs }, () => cluster.submit(structuredClone(spec) as object));
      for (const { host } of cluster.workers) cluster.network.cut(host, cluster.leader().name);
      cluster.do('resumeQueue', { name: 'default' });
      cluster.advance(900);
      assert.equal(cluster.executions.length, most);
      cluster.heal();
      for (const id of ids) assert.equal(cluster.finished(id).state, 'done');
    }
  });

  test('workers that rejoin together share passes', () => {
    const cluster = withWorkers(60, 4, { sliceMs: 0 });
    for (let kind = 1; kind <= 200; kind++)
      cluster.submit({ command: ['sleep', '600000'], cpus: 3, timeLimitMs: 1e6 + kind });
    const [first, next] = cluster.roles();
    let passes = 0;
    next.controller.consensus.lifecycle.actor.system.inspect((seen) => {
      if (seen.type === '@xstate.event' && seen.event.type === 'planned') passes++;
    });
    first.call('transferLeadership', { name: next.name });
    cluster.advance(3000);
    assert.ok(cluster.workers.every(({ name }) => next.controller.hearsWorker(name)));
    assert.ok(passes > 0 && passes < 30, `${passes} passes`);
  });

  test('a kind of job that fits nowhere is not tried on every worker', () => {
    const ledger = new Ledger();
    for (let index = 0; index < 200; index++) ledger.join(`w${index}`, { cpus: 4 });
    for (let kind = 1; kind <= 700; kind++) ledger.submit({ cpus: 3, timeLimitMs: kind });
    ledger.schedule();
    assert.equal(
      callsOf(Bin.prototype, 'suits', () => planAtOnce(ledger.state, ledger.now)),
      200,
    );
  });

  test('the loss of a worker with many attempts is spread over entries', () => {
    const cluster = withWorkers(1, 200, { workerGraceMs: 2000 });
    const id = cluster.submit({ command: ['sleep', '600000'], array: { range: '1-200' } });
    cluster.advance(1000);
    let mostEvents = 0;
    cluster
      .leader()
      .controller.onPublished(
        (batch) => (mostEvents = Math.max(mostEvents, ...batch.map(({ events }) => events.length))),
      );
    cluster.workers[0]!.end('powerOff');
    const { reason, tasks } = cluster.finished(id);
    assert.deepEqual([reason, tasks!.failed, mostEvents], ['worker-lost', 200, 2]);
  });
});
