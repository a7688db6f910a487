import assert from 'node:assert/strict';
import { createActor, createMachine } from 'xstate';
import { Census } from '../../src/actors/supervision/census.js';
import { Inspection, inspectionLimits } from '../../src/actors/supervision/inspection.js';
import { Supervisor } from '../../src/actors/supervision/supervisor.js';
import { commitChart } from '../../src/machines/commit.js';
import { inspectionSchema } from '../../src/protocol/inspection.js';
import { suite } from '../support/suite.js';

const toggle = createMachine({
  id: 'toggle',
  context: { token: 'hidden' },
  initial: 'off',
  states: { off: { on: { flip: 'on' } }, on: { on: { flip: 'off' } } },
});

/** A small tree on a clock that moves only when told to, with a count of the observers attached to it. */
function tree() {
  const timers = new Set<{ dueAt: number; task: () => void }>();
  let now = 0;
  const clock = {
    now: () => now,
    monotonic: () => now,
    defer: () => assert.fail('nothing here defers'),
    after(delayMs: number, task: () => void) {
      const timer = { dueAt: now + delayMs, task };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
  };
  const advance = (byMs: number) => {
    now += byMs;
    for (const timer of timers) if (timer.dueAt <= now && timers.delete(timer)) timer.task();
  };
  const root = createActor(toggle, { id: 'root' });
  const census = new Census(root, clock);
  const supervisor = new Supervisor(root.start(), 'supervisor');
  const observers = new Set();
  const { inspect } = root.system;
  root.system.inspect = (observer) => {
    const subscription = inspect(observer);
    observers.add(observer);
    return { unsubscribe: () => observers.delete(observer) && subscription.unsubscribe() };
  };
  const random = { id: () => `at-${now}`, fraction: () => 0 };
  const inspection = new Inspection({ actor: root, census, settings: { name: 'c1' }, ports: { clock, random } });
  const spawn = (id: string) => supervisor.spawn(toggle, id, (error) => assert.ifError(error)).start();
  return { root, supervisor, spawn, inspection, observers, advance };
}

suite('inspection', (test) => {
  test('is attached from the first read until reading stops, and begins with the living actors', () => {
    const { spawn, inspection, observers, advance } = tree();
    spawn('child').send({ type: 'flip' });
    assert.equal(observers.size, 0);

    const { records, cursor } = inspectionSchema.parse(inspection.read(undefined));
    assert.deepEqual(
      records.map((record) => record.kind === 'actor' && [record.name, record.parent, record.value]),
      [
        ['root', null, 'off'],
        ['supervisor', records[0]!.actor, null],
        ['child', records[1]!.actor, 'on'],
      ],
    );
    for (let read = 0; read < 3; read++) {
      advance(inspectionLimits.leaseMs - 1);
      assert.equal(inspection.read(cursor).isFresh, false);
    }
    assert.equal(observers.size, 1);
    advance(inspectionLimits.leaseMs);
    assert.equal(observers.size, 0);
    assert.equal(inspection.read(cursor).isFresh, true);
  });

  test('shows of an event only its type and a few numbers, and tells of actors that start and stop', () => {
    const { root, supervisor, spawn, inspection } = tree();
    const { cursor } = inspection.read(undefined);
    root.send({ type: 'flip', term: 7, count: 'secret', pin: 1234, env: { KEY: 'secret' } });
    spawn('child');
    supervisor.stop();
    const { records } = inspection.read(cursor);
    assert.deepEqual(
      records.map((record) => [record.kind === 'step' ? record.event : record.name, record.status]),
      [
        [{ type: 'flip', term: 7 }, 'active'],
        ['child', 'active'],
        [{ type: 'xstate.stop' }, 'stopped'],
        [{ type: 'xstate.stop' }, 'stopped'],
      ],
    );
    assert.equal(inspection.read(undefined).records.length, 1);
  });

  test('samples whole commit actors and rations chatter, yet ends on the true state', () => {
    const { root, supervisor, inspection } = tree();
    const { cursor } = inspection.read(undefined);
    for (let count = 0; count < 1000; count++) {
      createActor(commitChart, { parent: supervisor.actor }).start().send({ type: 'ack' });
      root.send({ type: 'flip' });
    }
    const { records, skipped } = inspection.read(cursor);
    const values = (isRoot: boolean) =>
      records.filter(({ actor }) => (actor === root.sessionId) === isRoot).map(({ value }) => value);
    assert.deepEqual(values(false), Array(5).fill(['pending', 'committed']).flat());
    assert.deepEqual(values(true), ['on', 'off', 'on', 'off', 'on', 'off']);
    assert.equal(skipped, 995 * 3);
  });

  test('starts a reader afresh when the buffer has moved past its cursor, or the cursor is nonsense', () => {
    const { root, inspection, advance } = tree();
    const first = inspection.read(undefined).cursor;
    let cursor = first;
    for (let count = 0; count <= inspectionLimits.records; count++) {
      advance(1000);
      root.send({ type: 'flip', count });
      const page = inspection.read(cursor);
      assert.deepEqual(
        page.records.map((record) => record.kind === 'step' && record.event?.count),
        [count],
      );
      cursor = page.cursor;
    }
    for (const bad of [first, 'nonsense', `${cursor}0`, `${cursor}.5`]) assert.ok(inspection.read(bad).isFresh, bad);
  });
});
