import assert from 'node:assert/strict';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const mebibyte = 2 ** 20;
const job = { command: ['true'] };
const bulky = (index: number) => ({ ...job, env: { BULK: String(index).padEnd(100_000, 'x') } });

/** The ids of those that were accepted, and the first refusal. */
function fill(cluster: SimCluster, specOf: (index: number) => JobSpec) {
  for (const ids: string[] = []; ids.length < 500;) {
    const { result } = cluster.reply(cluster.leader().call('submit', specOf(ids.length)));
    if (!result!.ok) return { ids, error: result!.error };
    ids.push(result!.value.id);
  }
  assert.fail('nothing was refused');
}

function watchRecords(cluster: SimCluster) {
  const seen = { most: 0 };
  cluster.onStep = ({ controller }) => (seen.most = Math.max(seen.most, controller.state.recordCount));
  return seen;
}

const isIdle = (cluster: SimCluster) => () => {
  const { pending, running } = cluster.leader().controller.state.index.queues.get('default')!;
  return pending + running === 0;
};

suite('space for the state', (test) => {
  test('the smallest member sets the bound, even while it is down, and a full cluster still works', () => {
    const cluster = SimCluster.formed({ workers: 1 });
    const [leader, small] = cluster.roles();
    small.settings = { ...small.settings, maxStateBytes: 2 * mebibyte };
    small.restart();
    cluster.settle();
    small.kill();
    const { ids, error } = fill(cluster, (index) => ({ ...bulky(index), hold: true }));
    assert.deepEqual([error.code, error.outcome], ['too_many_requests', 'rejected']);
    assert.match(error.message, /--max-state allows 2 MiB/);
    assert.ok(ids.length >= 15 && leader.controller.state.bytes <= 2 * mebibyte);
    assert.match(leader.status.warnings.join('\n'), /the state takes .*\nrequests are being refused/);

    for (const node of cluster.nodes) node.restart();
    cluster.settle();
    cluster.do('release', { id: ids[0]! });
    assert.equal(cluster.finished(ids[0]!).state, 'done');
    for (const id of ids.slice(1, 4)) cluster.do('cancel', { id });
    cluster.submit(bulky(-1));
  });

  test('submits that are in flight together cannot pass it', () => {
    const cluster = SimCluster.formed({ settings: { maxStateBytes: mebibyte } });
    const leader = cluster.leader();
    const calls = Array.from({ length: 40 }, (_, index) => leader.call('submit', bulky(index)));
    cluster.advance(1000);
    assert.ok(calls.some(({ error }) => error === undefined) && leader.controller.state.bytes <= mebibyte);
    assert.equal(cluster.reply(leader.call('submit', { script: '世'.repeat(600_000) })).error?.code, 'too_large');
  });

  test('finished jobs go early to make room, and leave their keys', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1, settings: { maxStateBytes: mebibyte } });
    const ids = Array.from({ length: 30 }, (_, index) => cluster.submit(bulky(index), { key: `key-${index}` }));
    assert.ok(!cluster.leader().controller.state.jobs.has(1));
    assert.equal(cluster.submit(bulky(0), { key: 'key-0' }), ids[0]);
  });

  test('a crowded cluster keeps a result long enough for it to be read', () => {
    const cluster = SimCluster.formed({ workers: 1, settings: { maxJobs: 20 } });
    for (let count = 0; count < 18; count++) cluster.submit({ ...job, hold: true });
    const id = cluster.submit(job);
    cluster.finished(id);
    const isKept = (laterMs: number) => (cluster.advance(laterMs), cluster.leader().controller.state.jobs.has(+id));
    assert.deepEqual([isKept(8000), isKept(8000)], [true, false]);
  });

  test('keys alone cannot fill the heap, and a cancel that ends a job always passes', () => {
    const cluster = SimCluster.formed({ size: 1, settings: { maxStateBytes: 100_000 } });
    const [leader, id] = [cluster.leader(), cluster.submit()];
    const calls = Array.from({ length: 500 }, () => cluster.reply(leader.call('hold', { id })));
    assert.equal(calls.at(-1)!.error?.code, 'too_many_requests');
    assert.equal(cluster.do('cancel', { id }).state, 'cancelled');
  });

  test('arrays take turns within --max-jobs, through a failover too, and all finish', () => {
    const cluster = SimCluster.formed({ workers: 2, settings: { maxJobs: 100 } });
    const records = watchRecords(cluster);
    cluster.do('pauseQueue', { name: 'default' });
    const { ids, error } = fill(cluster, () => ({ command: ['sleep', '20'], array: { range: '1-90' } }));
    assert.deepEqual([ids.length, error.code], [10, 'too_many_requests']);
    cluster.do('resumeQueue', { name: 'default' });
    cluster.advance(50);
    assert.match(cluster.do('getJob', { id: ids[9]! }).message!, /waits until its 90 tasks fit in the 100 records/);
    cluster.leader().restart();
    cluster.until('the last array', isIdle(cluster));
    assert.deepEqual([cluster.executions.length, records.most], [900, 100]);
  });

  test('an array that can never fit is refused, or says so', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1, settings: { maxJobs: 10_000, maxStateBytes: mebibyte } });
    const submit = (range: string) => cluster.reply(cluster.leader().call('submit', { ...job, array: { range } }));
    assert.match(submit('1-10000').error!.message, /10000 tasks does not fit in the 10000 records/);
    const { id } = submit('1-5000').value;
    assert.equal(cluster.finished(submit('1-10').value.id).state, 'done');
    assert.match(cluster.do('getJob', { id }).message!, /more than all that --max-state allows/);
  });

  test('an array that waits for another purges no history in vain', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1, settings: { maxJobs: 100 } });
    const { id } = cluster.finished(cluster.submit());
    for (let count = 0; count < 2; count++)
      cluster.submit({ command: ['sleep', '60000'], array: { range: '1-60', maxRunning: 1 } });
    cluster.advance(5000);
    assert.equal(cluster.do('getJob', { id }).state, 'done');
  });
});
