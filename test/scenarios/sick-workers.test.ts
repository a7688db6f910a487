import assert from 'node:assert/strict';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const sleep = (ms: number, exitCode = 0) => ({ command: ['sleep', String(ms), String(exitCode)] });
const faults = (cluster: SimCluster) => cluster.do('listWorkers', {}).workers.map(({ fault }) => fault);

function ranOnceEach({ executions }: SimCluster, count: number) {
  assert.deepEqual([executions.length, new Set(executions.map(({ id }) => id)).size], [count, count]);
}

suite('sick workers', (test) => {
  test('a worker with a full disk costs no task anything, is out with its reason, and comes back', () => {
    const cluster = SimCluster.formed({ workers: 2 });
    const { machine } = cluster.workers[0]!;
    machine.isDiskFull = true;
    assert.equal(cluster.finished(cluster.submit({ ...sleep(5), array: { range: '1-300' } })).state, 'done');
    ranOnceEach(cluster, 300);
    assert.deepEqual(faults(cluster), ['ENOSPC: no space left on device', null]);
    cluster.leader().restart();
    cluster.advance(2000);
    const { status, controller } = cluster.leader();
    assert.deepEqual(status.warnings, ['the worker w1 is out: ENOSPC: no space left on device']);
    assert.deepEqual(
      controller.telemetry().workerFaults.map(({ worker }) => worker),
      ['w1'],
    );

    machine.isDiskFull = false;
    cluster.advance(6000);
    cluster.do('drainWorker', { name: 'w2' });
    assert.deepEqual([cluster.finished(cluster.submit()).worker, faults(cluster)], ['w1', [null, null]]);
  });

  test('a job waits for its only worker to be well, and says why', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const { machine } = cluster.workers[0]!;
    machine.isDiskFull = true;
    const id = cluster.submit();
    cluster.advance(60_000);
    assert.match(cluster.do('getJob', { id }).message!, /the worker w1 is out: ENOSPC/);
    machine.isDiskFull = false;
    assert.deepEqual([cluster.finished(id).state, cluster.executionsOf(id)], ['done', [2]]);
  });

  for (const trouble of ['isDiskFull', 'isUnmounted'] as const) {
    test(`at level 1 nothing can move, but a worker that ${trouble} fails only what it already held`, () => {
      const cluster = SimCluster.formed({ workers: 2, settings: { knownLevel: 1 } });
      cluster.workers[0]!.machine[trouble] = true;
      const { tasks } = cluster.finished(cluster.submit({ ...sleep(5), cwd: '/shared', array: { range: '1-300' } }));
      assert.deepEqual([tasks!.failed, tasks!.done], [4, 296]);
    });
  }

  test('what one worker cannot enter runs on the others, however long they are busy', () => {
    const cluster = SimCluster.formed({ workers: 3 });
    cluster.workers[0]!.machine.isUnmounted = true;
    const spec = { ...sleep(25_000), cwd: '/shared' };
    const ids = [
      cluster.submit({ ...spec, array: { range: '1-20' } }),
      ...Array.from({ length: 12 }, () => cluster.submit(spec)),
    ];
    cluster.advance(1000);
    assert.match(cluster.do('getJob', { id: ids[1]! }).message!, /room|can launch it; on w1: cannot enter \/shared/);
    assert.equal(cluster.finished(cluster.submit(sleep(0), { owner: 'ada' }), 5000).worker, 'w1');
    cluster.leader().restart();
    for (const id of ids) assert.equal(cluster.finished(id, 200_000).state, 'done');
    ranOnceEach(cluster, 33);
    assert.deepEqual(faults(cluster), [null, null, null]);
  });

  test('a job that is kept off a worker goes back to it when the mount does, or fails when the others go', () => {
    for (const isMended of [true, false]) {
      const cluster = SimCluster.formed({ workers: 2 });
      const [first, second] = cluster.workers;
      cluster.do('drainWorker', { name: 'w1' });
      cluster.submit({ ...sleep(600_000), cpus: 4 });
      cluster.advance(100);
      cluster.do('resumeWorker', { name: 'w1' });
      first!.machine.isUnmounted = true;
      const id = cluster.submit({ ...sleep(0), cwd: '/shared' });
      cluster.advance(60_000);
      assert.match(cluster.do('getJob', { id }).message!, /can launch it; on w1: cannot enter/);
      if (isMended) first!.machine.isUnmounted = false;
      else second!.end('powerOff');
      assert.equal(cluster.finished(id, 60_000).reason, isMended ? null : 'launch-failed');
    }
  });

  test('a job that can launch nowhere fails at once with the cause, though other workers are busy', () => {
    const cluster = SimCluster.formed({ workers: 6 });
    cluster.submit({ ...sleep(600_000), cpus: 4, array: { range: '1-5' } });
    cluster.advance(100);
    const { reason, message, attempt } = cluster.finished(cluster.submit({ ...sleep(0), cwd: '/nowhere' }), 100);
    assert.deepEqual([reason, message, attempt], ['launch-failed', 'cannot enter /nowhere: ENOENT', 1]);
    const { tasks } = cluster.finished(
      cluster.submit({ ...sleep(0), cwd: '/nowhere', array: { range: '1-200' } }),
      5000,
    );
    assert.deepEqual([tasks!.failed, new Set(faults(cluster))], [200, new Set([null])]);
  });

  test('an attempt that may have started never moves', () => {
    const cluster = SimCluster.formed({ workers: 2 });
    const id = cluster.submit(sleep(10_000));
    cluster.until('the start', () => cluster.executions.length > 0);
    const worker = cluster.workers.find(({ host }) => host === cluster.executions[0]!.worker)!;
    worker.machine.isDiskFull = true;
    worker.end('powerOff');
    worker.start();
    assert.deepEqual([cluster.finished(id).reason, cluster.executionsOf(id)], ['worker-lost', [1]]);
  });

  test('a retry prefers another worker, and takes the same if no other has room', () => {
    const cluster = SimCluster.formed({ workers: 2 });
    const workersOf = () =>
      cluster.finished(cluster.submit({ ...sleep(0, 1), retries: 2 })).attempts.map(({ worker }) => worker);
    const [first, second, third] = workersOf();
    assert.ok(first !== second && second !== third);
    cluster.submit({ ...sleep(600_000), cpus: 4 });
    assert.equal(new Set(workersOf()).size, 1);
  });

  test('a copy of a directory does not start what the original has just launched', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const copy = cluster.addWorker({ name: 'w1' });
    copy.machine.copyDiskOf(cluster.workers[0]!.machine);
    const id = cluster.submit(sleep(60_000));
    cluster.until('the start', () => cluster.executions.length > 0);
    cluster.isolate('w1');
    cluster.leader().restart();
    copy.start();
    const { reason, message } = cluster.finished(id, 20_000);
    assert.deepEqual([reason, cluster.executionsOf(id)], ['worker-lost', [1]]);
    assert.match(message!, /from a copy of its data/);
  });
});
