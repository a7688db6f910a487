import assert from 'node:assert/strict';
import type { AnyActorRef, AnyStateMachine } from 'xstate';
import { commitChart } from '../../src/machines/commit.js';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const job = { command: ['true'] };
const modeOf = (leader: { status: { members: { id: string; mode: string | null }[] } }, name: string) =>
  leader.status.members.find(({ id }) => id === name)?.mode;

suite('the commit engine', (test) => {
  for (const size of [1, 3, 5]) {
    test(`a cluster of ${size} confirms a job and runs it once`, () => {
      const cluster = SimCluster.formed({ size, workers: 1 });
      const id = cluster.submit({ command: ['sleep', '50', '0'] });
      assert.equal(cluster.finished(id).state, 'done');
      cluster.settle();
      assert.deepEqual(cluster.executionsOf(id), [1]);
    });
  }

  test('a commit actor runs the commit chart itself, with any action that the chart is given', () => {
    const cluster = SimCluster.formed();
    let chart: AnyStateMachine | undefined;
    cluster.leader().controller.consensus.lifecycle.actor.system.inspect(({ actorRef }) => {
      const actor = actorRef as AnyActorRef;
      if (actor.id.startsWith('commit-')) chart ??= actor.getSnapshot()?.machine;
    });
    cluster.submit(job);
    assert.equal(chart?.config, commitChart.config);

    let entries = 0;
    const { entry } = chart!.states.committed!;
    entry.push(() => void entries++);
    cluster.submit(job);
    entry.pop();
    assert.equal(entries, 1);
  });

  test('a lone controller confirms only after its own sync', () => {
    const cluster = SimCluster.formed({ size: 1 });
    const leader = cluster.leader();
    leader.disk.stall();
    const submit = leader.call('submit', job);
    cluster.advance(400);
    assert.deepEqual([submit.result, leader.jobs()], [undefined, []]);
    leader.disk.repair();
    assert.equal(cluster.reply(submit).value.id, '1');
  });

  test('the leader replicates during its own sync, and does not count itself before it', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    a.disk.stall();
    assert.ok(cluster.reply(a.call('submit', job)).value);
    b.disk.stall();
    assert.equal(cluster.reply(a.call('submit', job)).error?.code, 'commit_timeout');
  });

  test('an earlier acknowledgement says nothing of a later entry, and one of five is no majority', () => {
    const cluster = SimCluster.formed({ size: 5 });
    const [leader, , ...slow] = cluster.roles();
    cluster.submit();
    cluster.settle();
    const { committedLsn } = leader.status;
    for (const { disk } of slow) disk.stall();
    assert.equal(cluster.reply(leader.call('submit', job)).error?.code, 'commit_timeout');
    assert.equal(leader.status.committedLsn, committedLsn);
    slow[0]!.disk.repair();
    cluster.until('the late commit', () => leader.jobs().length === 2);
  });

  test('a lagging standby holds nothing up', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    b.disk.stall();
    const submits = Array.from({ length: 300 }, () => cluster.reply(a.call('submit', job), 10));
    assert.deepEqual(submits.at(-1)?.value.id, '300');
  });

  test('without a quorum writes are refused before the append, and they resume unaided', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    b.kill();
    c.kill();
    cluster.advance(10);
    const { lastLsn } = a.status;
    const { error } = cluster.reply(a.call('submit', job));
    assert.deepEqual([error?.code, error?.outcome, error?.retriable], ['no_quorum', 'rejected', true]);
    assert.equal(a.status.lastLsn, lastLsn);
    assert.equal(cluster.reply(a.call('listJobs', {})).error?.code, 'no_quorum');
    assert.deepEqual(a.call('listJobs', {}, { stale: true }).value.jobs, []);
    b.start();
    assert.equal(cluster.submit(), '1');
  });

  test('a standby in catch-up does not admit writes, though its acknowledgements count', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    c.kill();
    for (let count = 0; count < 20; count++) cluster.submit({ script: 'x'.repeat(100_000) });
    cluster.network.bytesPerMs.set(c.name, 2000);
    c.start();
    cluster.until('catch-up', () => modeOf(a, c.name) === 'catchingUp');
    b.disk.stall();
    const inDoubt = a.call('submit', job);
    b.kill();
    assert.equal(cluster.reply(inDoubt).error?.code, 'quorum_lost');
    assert.equal(modeOf(a, c.name), 'catchingUp');
    assert.equal(cluster.reply(a.call('submit', job)).error?.code, 'no_quorum');
    cluster.settle([a, c]);
    assert.equal(a.jobs().length, 21);
  });

  for (const vcpus of [1, 2]) {
    test(`with ${vcpus} vcpus ${1024 * vcpus} registrations may wait, while facts and acknowledgements flow`, () => {
      const cluster = SimCluster.formed({ workers: 1, settings: { vcpus } });
      const [a, b, c] = cluster.roles();
      const running = cluster.submit({ command: ['sleep', '100'] });
      cluster.advance(50);
      for (const { disk } of [b, c]) disk.stall();
      const admitted = Array.from({ length: 1024 * vcpus }, () => a.call('submit', { ...job, hold: true }));
      const { lastLsn, pendingCommits } = a.status;
      const { error } = a.call('submit', job);
      assert.deepEqual([pendingCommits, error?.code, error?.outcome], [1024 * vcpus, 'not_ready', 'rejected']);
      cluster.advance(100);
      assert.equal(a.status.lastLsn, lastLsn + 1, 'the fact of the end was appended');
      b.disk.repair();
      cluster.until('every reply', () => admitted.every(({ result }) => result?.ok));
      assert.equal(cluster.finished(running).state, 'done');
    });
  }

  test('uncommitted bytes are capped too', () => {
    const cluster = SimCluster.formed();
    const a = cluster.leader();
    const submits = Array.from({ length: 40 }, () => a.call('submit', { script: 'x'.repeat(1_000_000) }));
    assert.match(submits.at(-1)?.error?.message ?? '', /bytes are waiting to commit/);
  });

  test('facts wait out a lost quorum, with a warning, and then apply in order', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const [a, b, c] = cluster.roles();
    const ids = [300, 100, 200].map((ms) => cluster.submit({ command: ['sleep', String(ms)] }));
    cluster.advance(50);
    const from = a.status.appliedLsn + 1;
    for (const { disk } of [b, c]) disk.stall();
    cluster.advance(6000);
    assert.deepEqual(
      a.jobs().map(({ state }) => state),
      ['running', 'running', 'running'],
    );
    assert.equal(cluster.logged('warn', /retained facts/).length, 1);
    for (const { disk } of [b, c]) disk.repair();
    cluster.finished(ids[0]!);
    const { events } = cluster.do('listEvents', { from });
    assert.deepEqual(
      events.map((event) => 'id' in event && event.id),
      [ids[1], ids[2], ids[0]],
    );
  });

  test('a submit that timed out and committed later is one job under its key, also after a restart', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const [a, b, c] = cluster.roles();
    for (const { disk } of [b, c]) disk.stall();
    assert.equal(cluster.reply(a.call('submit', job, { key: 'k' })).error?.outcome, 'unknown');
    const retry = a.call('submit', job, { key: 'k' });
    for (const { disk } of [b, c]) disk.repair();
    const first = cluster.reply(retry).value;
    cluster.finished(first.id);
    for (const node of cluster.nodes) node.powerOff();
    for (const node of cluster.nodes) node.start();
    assert.deepEqual(cluster.do('submit', job, { key: 'k' }), first);
    cluster.advance(15_000);
    assert.deepEqual(
      cluster.executions.map(({ id }) => id),
      [first.id],
    );
  });

  test('hooks refuse ahead of the append, only observe after it, and are silent in replay', async () => {
    const cluster = new SimCluster({ size: 1 });
    const node = cluster.nodes[0]!;
    const seen: string[] = [];
    let isStrict = false;
    node.hooks = {
      beforeSubmit(spec) {
        if (spec.name === 'slow') return new Promise(() => {});
        spec.name = 'changed';
        if (isStrict) throw new Error('not today');
      },
      afterApply(event) {
        seen.push(event.type);
        throw new Error('broken');
      },
    };
    node.start();
    cluster.leader();
    const submit = async (name: string, key: string) => {
      const pending = node.call('submit', { ...job, name }, { key });
      while (!pending.result) await Promise.resolve(cluster.advance(10));
      return pending;
    };
    assert.equal((await submit('mine', 'a')).value.id, '1');
    isStrict = true;
    const { lastLsn } = node.status;
    assert.match((await submit('mine', 'b')).error!.message, /refused the job: not today/);
    assert.match((await submit('slow', 'c')).error!.message, /took over 1000 ms/);
    assert.equal(node.status.lastLsn, lastLsn);
    assert.equal((await submit('mine', 'a')).value.id, '1');
    cluster.advance(1000);
    node.restart();
    cluster.settle();
    assert.deepEqual([seen, node.jobs().map(({ name }) => name)], [['job.submitted'], ['mine']]);
    assert.equal(cluster.logged('error', /afterApply hook failed/).length, 1);
  });
});
