import assert from 'node:assert/strict';
import { createActor, createMachine } from 'xstate';
import { implement, withSharedStart } from '../../src/machines/implement.js';
import { schedulerChart } from '../../src/machines/scheduler.js';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

suite('charts and supervision', (test) => {
  test('an action with no code is an error, not a silence', () => {
    assert.throws(() => implement(schedulerChart, {}), /no code for awaitTurn/);
  });

  test('a scheduler that fails is restarted', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1 });
    const shapes = cluster.leader().controller.state.index.shapes.queues;
    shapes.set('poison', {} as never);
    const id = cluster.submit();
    cluster.advance(500);
    shapes.delete('poison');
    assert.equal(cluster.finished(id).state, 'done');
    assert.ok(cluster.logged('error', /"scheduler" failed/).length >= 2);
    assert.equal(cluster.leader().status.fenced, null);
  });

  test('a role that fails fences its node, which stays alive and says why', () => {
    const cluster = SimCluster.formed();
    const [, b] = cluster.roles();
    b.controller.consensus.lifecycle.replica!.store.log.append = () => assert.fail('planted');
    cluster.submit();
    cluster.advance(10);
    assert.match(b.status.fenced ?? '', /planted/);
    assert.equal(b.call('listJobs', {}, { stale: true }).error?.code, 'fenced');
    assert.equal(cluster.logged('error', /is fenced/, b.name).length, 1);
  });

  test('actors that share a start still run every action, and a chart that acts as it starts cannot share', () => {
    let entered = 0;
    const states = { a: { on: { go: 'b' } }, b: { entry: () => void entered++ } };
    const chart = withSharedStart(createMachine({ initial: 'a', states }));
    const [moved, left] = [createActor(chart).start(), createActor(chart).start()];
    moved.send({ type: 'go' });
    assert.deepEqual([moved.getSnapshot().value, left.getSnapshot().value, entered], ['b', 'a', 1]);
    assert.throws(() => withSharedStart(createMachine({ initial: 'b', states })), /does something as it starts/);
  });
});
