import assert from 'node:assert/strict';
import type { InputOf } from '../../src/protocol/operations.js';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { IdSet } from '../../src/state/indexes/id-set.js';
import { listJobs } from '../../src/state/job-queries.js';
import { callsOf } from '../support/calls.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

type Query = InputOf<'listJobs'>;

const found = ({ state }: Ledger, query: Query) => allAtOnce(listJobs(state, query)).jobs.map(({ id }) => id);

/** Ten jobs that each filter tells apart, after so many others. */
function haystack(others: number) {
  const ledger = Ledger.withWorkers({ w: { cpus: 10 } });
  ledger.queue('rare', {});
  for (let count = 0; count < others; count++) ledger.submit({ hold: true });
  ledger.now += 3_600_000;
  const needles = Array.from({ length: 10 }, () => ledger.submit({ name: 'needle', queue: 'rare' }, { owner: 'ada' }));
  ledger.run();
  const since = new Date(ledger.now).toISOString();
  const queries: Query[] = [
    { owner: 'ada' },
    { name: 'needle' },
    { queue: 'rare' },
    { worker: 'w' },
    { since },
    { states: ['starting', 'running'] },
    { owner: 'ada', name: 'needle', state: 'running', since },
  ];
  return { ledger, needles, queries };
}

suite('finding jobs', (test) => {
  test('each filter finds its jobs, after a snapshot too, at a cost that the other jobs do not change', () => {
    const [few, many] = [100, 20_000].map((others) => {
      const { ledger, needles, queries } = haystack(others);
      for (const query of queries) assert.deepEqual(found(ledger, query), needles);
      ledger.state = copyThroughSnapshot(ledger.state);
      return queries.map((query) => {
        const search = () => assert.deepEqual(found(ledger, query), needles);
        return [callsOf(ledger.state.jobs, 'get', search), callsOf(IdSet.prototype, 'after', search)];
      });
    });
    assert.deepEqual(many, few);
  });

  test('a job is found by the name and queue that it has now, and not once it is purged', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 1 } });
    ledger.queue('other', {});
    const id = ledger.submit({ name: 'before' });
    ledger.update(id, { name: 'after', queue: 'other' });
    assert.deepEqual([found(ledger, { name: 'before' }), found(ledger, { queue: 'default' })], [[], []]);
    ledger.runAll();
    const queries = [{ name: 'after' }, { queue: 'other' }, { worker: 'w' }, { order: 'ended' }] as const;
    for (const query of queries) assert.deepEqual(found(ledger, query), [id]);
    ledger.apply({ type: 'purge', jobs: [Number(id)], receipts: [] });
    for (const query of queries) assert.deepEqual(found(ledger, query), []);
  });

  test('the last to end come first', () => {
    const ledger = Ledger.withWorkers({ w: { cpus: 3 } });
    for (let count = 0; count < 3; count++) ledger.submit();
    ledger.run();
    for (const id of ['2', '3', '1']) ledger.finish(id);
    assert.deepEqual(found(ledger, { order: 'ended' }), ['1', '3', '2']);
  });
});
