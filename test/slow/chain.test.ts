import assert from 'node:assert/strict';
import { Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

suite('dependencies', (test) => {
  test('a failure ends a chain of 100,000 in bounded steps', () => {
    const ledger = Ledger.withWorker();
    let last = ledger.submit();
    for (let count = 0; count < 100_000; count++) last = ledger.submit({ afterOk: [last] });
    ledger.schedule();
    assert.ok(ledger.finish('1', 1).events.length <= 400);
    ledger.upkeep();
    assert.deepEqual(
      [ledger.job(last).reason, ledger.state.index.jobsByState.cancelled.size],
      ['dependency-failed', 100_000],
    );
  });
});
