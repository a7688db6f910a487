import assert from 'node:assert/strict';
import { encodeEntry } from '../../src/state/entries.js';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const graceMs = 5000;
const settings = { workerGraceMs: graceMs };
const sleep = (ms: number, exitCode = 0) => ({ command: ['sleep', String(ms), String(exitCode)] });

suite('workers through failures', (test) => {
  test('after an outage of three graces, only the worker that died is lost', () => {
    const cluster = SimCluster.formed({ workers: 2, settings });
    const ids = [0, 1].map(() => cluster.submit({ ...sleep(60_000), cpus: 4 }));
    cluster.until('both to run', () => cluster.executions.length === 2);
    for (const node of cluster.nodes) node.kill();
    cluster.workers[1]!.end('powerOff');
    cluster.advance(3 * graceMs);
    for (const node of cluster.nodes) node.start();
    const ends = ids
      .map((id) => cluster.finished(id))
      .map(({ worker, state, reason }) => `${worker} ${state} ${reason}`);
    assert.deepEqual(ends.sort(), ['w1 done null', 'w2 failed worker-lost']);
    assert.deepEqual(
      cluster.do('listWorkers', {}).workers.map(({ state }) => state),
      ['active', 'lost'],
    );
    assert.equal(cluster.executions.length, 2);
  });

  test('a failover at any step of a launch gives one execution', () => {
    for (let steps = 0; steps < 90; steps++) {
      const cluster = SimCluster.formed({ seed: steps, workers: 2, settings });
      const leader = cluster.leader();
      const submit = cluster.client.call('submit', { ...sleep(5), retries: 3 });
      cluster.until('the append', () => leader.status.pendingCommits > 0);
      const limit = cluster.time.steps + steps;
      cluster.until('that step', () => cluster.time.steps >= limit);
      leader.kill();
      assert.equal(cluster.finished(cluster.reply(submit).value.id).state, 'done');
      assert.equal(cluster.executions.length, 1);
    }
  });

  test('a worker cut off until its job is retried has the old attempt killed, and its result ignored', () => {
    const cluster = SimCluster.formed({ workers: 1, settings });
    const id = cluster.submit({ ...sleep(40_000), retries: 1 });
    cluster.until('the launch', () => cluster.executions.length === 1);
    cluster.addWorker().start();
    cluster.isolate('w1');
    cluster.until('the retry', () => cluster.executions.length === 2);
    cluster.heal();
    cluster.until('the kill', () => cluster.workers[0]!.machine.running().length === 0, 5000);
    cluster.advance(1000);
    assert.equal(cluster.do('getJob', { id }).state, 'running');
    const { state, attempt, worker, attempts } = cluster.finished(id);
    assert.deepEqual([state, attempt, worker, attempts[0]?.reason], ['done', 2, 'w2', 'worker-lost']);
  });

  test('an exit reported to an isolated leader that then dies is recorded once', () => {
    const cluster = SimCluster.formed({ workers: 1, settings });
    const leader = cluster.leader();
    const id = cluster.submit(sleep(200, 7));
    cluster.advance(100);
    const { lastLsn } = leader.status;
    cluster.isolate(leader.name, 'w1');
    cluster.until('the fact to be appended', () => leader.status.lastLsn > lastLsn);
    leader.kill();
    cluster.heal();
    const { exitCode, reason, usage } = cluster.finished(id);
    assert.deepEqual([exitCode, reason, usage.cpuMs >= 100], [7, 'exit-code', true]);
    leader.start();
    cluster.settle();
    const { events } = cluster.do('listEvents', { from: 1 });
    assert.equal(events.filter(({ type }) => type === 'job.failed').length, 1);
  });

  test('a restarted worker reports what finished, what runs, and what ended while it was down', () => {
    const cluster = SimCluster.formed({ workers: 1, settings });
    const worker = cluster.workers[0]!;
    const ids = [sleep(10, 3), sleep(5000, 4), sleep(500, 5)].map((spec) => cluster.submit(spec));
    cluster.advance(100);
    worker.end('crash');
    cluster.advance(1000);
    worker.start();
    assert.deepEqual(
      ids.map((id) => cluster.finished(id).exitCode),
      [3, 4, 5],
    );
    assert.equal(cluster.executions.length, 3);
  });

  test('a leader that froze before it could launch launches nothing when it wakes', () => {
    const cluster = SimCluster.formed({ workers: 1, settings });
    const [a, b, c] = cluster.roles();
    const { id, lsn } = cluster.reply(a.call('submit', sleep(10))).value;
    cluster.until('the assignment to commit', () => a.status.committedLsn > lsn);
    a.pause();
    assert.deepEqual(cluster.executions, []);
    cluster.leader([b, c]);
    assert.equal(cluster.finished(id).state, 'done');
    a.resume();
    cluster.advance(5000);
    assert.deepEqual(cluster.executionsOf(id), [1]);
  });

  test('a worker wiped just after a launch does not run it again', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const worker = cluster.workers[0]!;
    const submit = cluster.client.call('submit', sleep(1000));
    cluster.until('the launch', () => cluster.executions.length === 1);
    worker.end('wipe');
    worker.start();
    assert.equal(cluster.finished(cluster.reply(submit).value.id, 10_000).reason, 'worker-lost');
    assert.equal(cluster.finished(cluster.submit()).state, 'done');
    assert.deepEqual(cluster.executionsOf('1'), [1]);
  });

  test("a copy of a connected worker's directory is refused, and runs nothing", () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const copy = cluster.addWorker({ name: 'w1' });
    copy.machine.copyDiskOf(cluster.workers[0]!.machine);
    copy.start();
    const ids = Array.from({ length: 20 }, () => cluster.submit(sleep(500)));
    assert.deepEqual(new Set(ids.map((id) => cluster.finished(id).state)), new Set(['done']));
    assert.deepEqual(
      cluster.executions.map(({ worker, id }) => `${worker} ${id}`),
      ids.map((id) => `w1 ${id}`),
    );
    assert.equal(cluster.logged('warn', /one of the two is a copy/, 'w2').length, 1);
  });

  test('a worker that restarts behind a half-open connection is back within a short grace', () => {
    const cluster = SimCluster.formed({ workers: 1, settings: { workerGraceMs: 2000 } });
    const [worker] = cluster.workers;
    const id = cluster.submit(sleep(10_000));
    cluster.advance(1000);
    cluster.network.release(worker!.process!, true);
    worker!.end('crash');
    worker!.start();
    assert.equal(cluster.finished(id).state, 'done');
    assert.equal(cluster.logged('warn', /one of the two is a copy/).length, 1);
  });

  test('a lost worker is forgotten after the retention unless it is drained, and may join again', () => {
    const cluster = SimCluster.formed({ workers: 3, settings: { ...settings, retentionMs: 60_000 } });
    const listed = () => cluster.do('listWorkers', {}).workers.map(({ name, state }) => `${name} ${state}`);
    cluster.do('drainWorker', { name: 'w2' });
    for (const worker of cluster.workers.slice(0, 2)) worker.end('powerOff');
    cluster.advance(60_000);
    assert.deepEqual(listed(), ['w1 lost', 'w2 lost', 'w3 active']);
    cluster.leader().restart();
    cluster.advance(2 * graceMs);
    assert.deepEqual(listed(), ['w2 lost', 'w3 active']);
    cluster.workers[0]!.start();
    cluster.advance(1000);
    assert.deepEqual(listed(), ['w1 active', 'w2 lost', 'w3 active']);
  });

  test('output on a worker that has been removed is not waited for', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const { id } = cluster.finished(cluster.submit());
    cluster.workers[0]!.end('crash');
    cluster.advance(100);
    cluster.do('removeWorker', { name: 'w1' });
    assert.equal(cluster.reply(cluster.leader().call('readOutput', { id })).error?.code, 'not_found');
  });

  test('near the limit on workers, those that were lost first are forgotten whatever their age', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1 });
    const { state, consensus } = cluster.leader().controller;
    const { role } = consensus.lifecycle.replica!;
    for (let index = 0; index < 9002; index++) {
      const identity = { worker: `gone${index}`, incarnation: 'i' };
      const facts = [
        { type: 'workerJoin', ...identity, capacity: { cpus: 1 } },
        { type: 'workerLost', ...identity },
      ] as const;
      for (const fact of facts)
        role!.leadership!.append('data', encodeEntry(fact, cluster.leader().process!.clock.now() - index));
    }
    cluster.advance(2000);
    const kept = ['w1', 'gone8998', 'gone8999'].map((name) => state.workers.has(name));
    assert.deepEqual([state.workers.size, kept], [9000, [true, true, false]]);
  });

  test('a name in use is refused, even across a failover', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const id = cluster.submit(sleep(20_000));
    cluster.addWorker({ name: 'w1' }).start();
    cluster.advance(8000);
    cluster.leader().kill();
    assert.equal(cluster.finished(id).state, 'done');
    assert.deepEqual(
      cluster.executions.map(({ worker }) => worker),
      ['w1'],
    );
    assert.ok(cluster.logged('error', /using the name w1/, 'w2').length > 0);
  });

  test('a cancel kills the job, whose CPUs come free only once it has gone', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const [first, second] = [0, 1].map(() => cluster.submit({ ...sleep(60_000), cpus: 4, retries: 2 }));
    cluster.advance(100);
    cluster.isolate('w1');
    assert.equal(cluster.do('cancel', { id: first! }).state, 'cancelled');
    cluster.advance(1000);
    assert.equal(cluster.do('getJob', { id: second! }).reason, 'resources');
    cluster.heal();
    cluster.advance(1000);
    assert.deepEqual(cluster.workers[0]!.machine.running(), [{ id: second, attempt: 1 }]);
    assert.equal(cluster.do('getJob', { id: first! }).signal, 'SIGTERM');
  });

  test('a cancel that overtakes the launch blames no worker', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const leader = cluster.leader();
    const { id } = cluster.reply(leader.call('submit', sleep(1000))).value;
    const { lastLsn } = leader.status;
    cluster.until('the assignment', () => leader.status.lastLsn > lastLsn);
    cluster.reply(leader.call('cancel', { id }));
    cluster.advance(1000);
    assert.deepEqual([cluster.executions, leader.jobs()[0]?.attempts.map(({ reason }) => reason)], [[], ['cancelled']]);
  });

  test('a failing job is tried as often as it asked', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const { id, state, attempt } = cluster.finished(cluster.submit({ ...sleep(1, 9), retries: 2 }));
    assert.deepEqual([state, attempt, cluster.executionsOf(id)], ['failed', 3, [1, 2, 3]]);
  });

  test('a drain outlasts restarts, and a stopped worker can be removed', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const worker = cluster.workers[0]!;
    cluster.do('drainWorker', { name: 'w1' });
    const id = cluster.submit();
    worker.end('crash');
    for (const node of cluster.nodes) node.restart();
    worker.start();
    cluster.advance(3000);
    assert.deepEqual(cluster.executions, []);
    assert.throws(() => cluster.do('removeWorker', { name: 'w1' }), /is connected/);
    cluster.do('resumeWorker', { name: 'w1' });
    cluster.finished(id);
    worker.end('crash');
    cluster.advance(10);
    cluster.do('removeWorker', { name: 'w1' });
    assert.deepEqual(cluster.do('listWorkers', {}).workers, []);
  });
});
