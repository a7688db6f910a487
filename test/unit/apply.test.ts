import assert from 'node:assert/strict';
import fc from 'fast-check';
import { EventFeed } from '../../src/actors/event-feed.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { witnessOf } from '../../src/state/digest.js';
import { IdSet } from '../../src/state/indexes/id-set.js';
import { listJobs } from '../../src/state/job-queries.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import { holds } from '../support/properties.js';
import { suite } from '../support/suite.js';

suite('the apply seam', (test) => {
  test('an entry applied twice changes nothing, and one out of order or unknown throws', () => {
    const ledger = Ledger.withWorker();
    ledger.submit();
    const before = witnessOf(ledger.state);
    for (const entry of ledger.entries) assert.deepEqual(applyCommittedEntry(ledger.state, entry).events, []);
    assert.deepEqual(witnessOf(ledger.state), before);
    assert.throws(() => applyCommittedEntry(ledger.state, { ...ledger.entries[0]!, lsn: 9 }), /does not follow/);
    assert.throws(() => ledger.apply({ type: 'toString' } as never), /unknown to this version/);
  });

  test('a key is checked before any refusal, per owner, and whatever the environment and directory', () => {
    const ledger = new Ledger();
    const id = ledger.submit({ env: { A: '1' }, cwd: '/a' }, { key: 'k' });
    assert.notEqual(ledger.submit({}, { key: 'k', owner: 'other' }), id);
    ledger.request({ type: 'queueUpdate', name: 'default', settings: { closed: true } });
    assert.equal(ledger.submit({ env: { B: '2' }, cpus: 1 }, { key: 'k' }), id);
    assert.throws(() => ledger.submit({ cpus: 2 }, { key: 'k' }), /job 1, with a different cpus/);
    assert.throws(() => ledger.submit(), /closed/);
  });

  test('a repeated command does not undo what came after it', () => {
    const ledger = new Ledger();
    const id = ledger.submit();
    ledger.request({ type: 'jobHold', id, isAdmin: false }, { key: 'h' });
    ledger.request({ type: 'jobRelease', id, isAdmin: false });
    assert.equal(ledger.request({ type: 'jobHold', id, isAdmin: false }, { key: 'h' }).code, undefined);
    assert.notEqual(ledger.job(id).reason, 'held');
    assert.equal(ledger.request({ type: 'jobCancel', id, isAdmin: false }, { key: 'h' }).code, 'conflict');
  });

  test('no fact moves a job backwards, speaks for another attempt, or lowers usage', () => {
    const ledger = Ledger.withWorker();
    const id = ledger.submit({ retries: 1 });
    ledger.schedule();
    const first = ledger.attemptOf(id);
    ledger.finish(id, 1);
    ledger.now += 60_000;
    ledger.upkeep();
    ledger.apply({ type: 'jobAssign', assignments: [first] });
    assert.equal(ledger.job(id).state, 'pending');
    ledger.schedule();
    const second = ledger.attemptOf(id);
    const end = { type: 'jobFinish', exitCode: 0, signal: null, usage: { cpuMs: 1, maxRssBytes: 1 } } as const;
    for (const stale of [first, { ...second, incarnation: 'old' }, { ...second, worker: 'x' }])
      ledger.apply({ ...end, ...stale });
    assert.equal(ledger.job(id).state, 'starting');
    ledger.apply({ type: 'jobUsage', ...second, usage: { cpuMs: 9, maxRssBytes: 0 } });
    ledger.apply({ ...end, ...second });
    assert.deepEqual(ledger.apply({ type: 'jobStart', ...second }).events, []);
    assert.deepEqual([ledger.job(id).state, ledger.job(id).usage], ['done', { cpuMs: 9, maxRssBytes: 1 }]);
  });

  test('an assignment rechecks capacity', () => {
    const ledger = Ledger.withWorker({ cpus: 3 });
    const assignments = [0, 1].map(() => ({
      id: ledger.submit({ cpus: 2 }),
      attempt: 1,
      worker: 'w',
      incarnation: 'i',
    }));
    assert.equal(ledger.apply({ type: 'jobAssign', assignments }).events.length, 1);
  });

  test('queues order, limit and pause their jobs, and say so', () => {
    const ledger = Ledger.withWorker({ cpus: 3 });
    ledger.request({ type: 'queueCreate', name: '__proto__', settings: { priority: 5, maxRunning: 1 } });
    ledger.request({ type: 'queueCreate', name: 'idle', settings: {} });
    ledger.request({ type: 'queueUpdate', name: 'idle', settings: { paused: true } });
    const specs = [
      { cpus: 9 },
      { queue: 'idle' },
      { hold: true },
      {},
      { queue: '__proto__' },
      { queue: '__proto__' },
      {},
      {},
    ];
    const ids = specs.map((spec) => ledger.submit(spec));
    assert.deepEqual(ledger.schedule(), ['5', '4', '7']);
    assert.deepEqual(
      ids.map((id) => ledger.job(id).reason),
      ['unsatisfiable', 'queue-paused', 'held', null, null, 'throttled', null, 'resources'],
    );
    assert.match(ledger.request({ type: 'queueDelete', name: 'idle' }).message, /unfinished/);
    assert.match(ledger.request({ type: 'queueDelete', name: 'default' }).message, /always exists/);
  });

  test('equal environments are stored once, and a copy through a snapshot is the same state', () => {
    const ledger = Ledger.withWorker();
    for (let count = 0; count < 3000; count++)
      ledger.submit({ env: { BIG: 'x'.repeat(1000) }, name: 'a\n\u2028\ud800é' });
    ledger.finish(ledger.schedule()[0]!);
    assert.equal(ledger.state.environments.size, 1);
    const copy = copyThroughSnapshot(ledger.state);
    assert.deepEqual(witnessOf(copy), witnessOf(ledger.state));
    const printed = (state: typeof copy) =>
      JSON.stringify(state.index.workers, (_, value) => (value instanceof Map ? [...value] : value));
    assert.equal(printed(copy), printed(ledger.state));
    assert.deepEqual(
      allAtOnce(listJobs(copy, { state: 'pending', after: '2990' })),
      allAtOnce(listJobs(ledger.state, { state: 'pending', after: '2990' })),
    );
  });

  test('pages cover a list once, in either order', () => {
    const ledger = new Ledger();
    const ids = Array.from({ length: 6 }, () => ledger.submit());
    const page = (query: Parameters<typeof listJobs>[1]) => {
      const { jobs, next } = allAtOnce(listJobs(ledger.state, { limit: 3, ...query }));
      return [jobs.map(({ id }) => id), next];
    };
    assert.deepEqual(
      [page({}), page({ after: '3' })],
      [
        [ids.slice(0, 3), '3'],
        [ids.slice(3), null],
      ],
    );
    assert.deepEqual(page({ order: 'newest', after: '4' }), [['3', '2', '1'], null]);
  });

  test('the 10,000th token is the last, which released logs rely on', () => {
    const ledger = new Ledger();
    const create = (id: string) =>
      ledger.request({ type: 'tokenCreate', holder: 'ada', role: 'user', minted: { id, hash: id } });
    for (let count = 1; count <= 10_000; count++) assert.equal(create(String(count)).code, undefined);
    assert.equal(create('more').code, 'conflict');
  });

  test('an id set agrees with a sorted array', () => {
    const runs = fc.array(fc.tuple(fc.boolean(), fc.integer({ min: 1, max: 3000 }), fc.nat(1500)), { maxLength: 8 });
    holds(
      fc.property(runs, fc.nat(5000), (steps, probe) => {
        const [ids, naive] = [new IdSet(), new Set<number>()];
        for (const [isAdded, from, count] of steps) {
          for (let id = from + count; id >= from; id--)
            for (const set of [ids, naive]) set[isAdded ? 'add' : 'delete'](id);
        }
        const sorted = [...naive].sort((a, b) => a - b);
        assert.deepEqual(
          [ids.size, ids.after(probe), ids.before(probe)],
          [naive.size, sorted.find((id) => id > probe), sorted.findLast((id) => id < probe)],
        );
      }),
    );
  });

  test('the event feed tells a reader that has fallen too far behind', () => {
    const [ledger, feed] = [new Ledger(), new EventFeed()];
    const applied = ledger.apply({ type: 'jobSubmit', spec: { command: ['true'] }, owner: 'admin', key: 'k' });
    for (let lsn = 1; lsn <= 50_000; lsn++)
      feed.push({ ...applied, lsn, events: Array(3).fill({ ...applied.events[0], lsn }) });
    const [expired, page] = [feed.read(1), feed.read(40_000)];
    assert.equal(!expired.ok && expired.error.code, 'cursor_expired');
    assert.ok(page.ok);
    assert.equal(page.value.events.length, 3 * (page.value.next - 40_000));
  });
});
