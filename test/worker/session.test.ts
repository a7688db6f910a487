import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { workerBench } from './scripted-leader.js';

suite('worker session', (test) => {
  test('follows a redirect, and leaves a controller that is mute, silent or garbled', async (context) => {
    const { start, accept, dialled } = workerBench(context);
    start({ controllers: ['a', 'b'] });
    (await accept()).send({ type: 'redirect', leader: null });
    (await accept()).send({ type: 'redirect', leader: 'c' });
    const silent = (await accept()).welcome({ heartbeatMs: 200 });
    assert.match(await silent.closed(), /silent/);
    assert.ok(silent.received.some(({ type }) => type === 'heartbeat'));
    assert.match(await (await accept()).closed(), /no answer/);
    for (const text of ['{', '{"type":"launch"}', '{"type":"applied"}']) {
      const garbled = await accept();
      garbled.sendText(text);
      assert.match(await garbled.closed(), /malformed/);
    }
    assert.deepEqual(dialled.slice(0, 7), ['a', 'b', 'c', 'a', 'b', 'c', 'a']);
  });

  test('refuses an older term and another cluster, even after a restart', async (context) => {
    const { start, accept, folder, errors } = workerBench(context);
    const daemon = start();
    const first = (await accept()).welcome({ term: 5 });
    await first.read(1);
    await daemon.stop();
    start();
    for (const [welcome, reason] of [
      [{ term: 4 }, /seen term 5/],
      [{ term: 6, clusterId: 'other' }, /belongs to cluster cluster/],
    ] as const) {
      const leader = (await accept()).welcome(welcome);
      leader.launch(1, { command: ['touch', `${folder}/ran`] });
      assert.match(await leader.closed(), reason);
      assert.deepEqual(leader.hello, { ...first.hello, startedAt: leader.hello.startedAt, clusterId: 'cluster' });
    }
    assert.equal(errors.length, 1);
    assert.ok(!existsSync(`${folder}/ran`));
  });

  test('logs a refusal once, and keeps trying', async (context) => {
    const { start, dialled, errors } = workerBench(context);
    start({ controllers: ['wrong-token'] });
    await eventually('a second dial', () => dialled.length >= 2);
    const other = workerBench(context);
    other.start();
    (await other.accept()).send({ type: 'refused', reason: 'the name is in use' });
    await eventually('the refusal to be logged', () => /name is in use/.test(other.errors[0]!));
    assert.deepEqual(errors, ['no session with wrong-token: the token is wrong']);
  });

  test('resends facts to each leader until one applies them', async (context) => {
    const { join, start, accept } = workerBench(context);
    const { leader: first, daemon } = await join();
    first.appliesReports = false;
    first.launch(1, { script: 'exit 7' });
    await eventually('a report', () => first.facts.length > 0);
    first.send({ type: 'redirect', leader: 'b' });

    const second = await accept();
    second.appliesReports = false;
    second.welcome({ term: 2 });
    await eventually('the report again', () => second.facts.length > 0);
    assert.deepEqual(second.facts[0], first.facts[0]);
    await daemon.stop();

    const restarted = start();
    const third = (await accept()).welcome({ term: 3 });
    assert.deepEqual(third.hello.attempts, [{ id: '1', attempt: 1 }]);
    assert.equal((await third.end(1)).exitCode, 7);
    assert.equal(third.facts[0]!.type, 'jobStart');
    await third.read(1);
    await restarted.stop();

    start();
    assert.deepEqual((await accept()).hello.attempts, []);
  });
});
