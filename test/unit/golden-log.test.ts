// Released logs are replayed by every later release, so the constants that apply uses are part of the format.
import assert from 'node:assert/strict';
import { describeDivergence } from '../../src/protocol/log-entry.js';
import { applyCommittedEntry } from '../../src/state/apply.js';
import { witnessOf } from '../../src/state/digest.js';
import { entryModes } from '../../src/state/entries.js';
import { State } from '../../src/state/state.js';
import { fixtures, goldenSteps } from '../fixtures/fixture.js';
import { answerOf } from '../fixtures/golden-log.js';
import { suite } from '../support/suite.js';

const versionOf = ({ digest }: { digest: string }) => digest.split(':')[0];

suite('golden logs', (test) => {
  for (const fixture of fixtures) {
    test(`${fixture}: each entry gives the answer and the digest that it gave when released`, () => {
      const state = new State();
      for (const { payload, answer, witness } of goldenSteps(fixture)) {
        const applied = applyCommittedEntry(state, { lsn: witness.lsn, term: 1, kind: 'data', payload });
        const divergence = describeDivergence(witnessOf(state), witness);
        assert.equal(divergence, undefined, `${divergence}, after ${payload.slice(0, 200)}`);
        assert.equal(answerOf(applied), answer, `the answer to ${payload.slice(0, 200)}`);
      }
    });
  }

  test("every entry type is pinned under this build's digest version", () => {
    const current = versionOf(witnessOf(new State()));
    const steps = fixtures.flatMap(goldenSteps).filter(({ witness }) => versionOf(witness) === current);
    assert.deepEqual(new Set(steps.map(({ payload }) => JSON.parse(payload).type)), new Set(Object.keys(entryModes)));
  });
});
