import assert from 'node:assert/strict';
import { suite } from '../support/suite.js';
import { outcomeAnswers, runSeed } from './seed.js';

suite('the simulator', (test) => {
  test('a seed replays to the same trace, and another does not', () => {
    const [first, again, other] = [2, 2, 3].map(runSeed);
    assert.deepEqual(again, first);
    assert.notEqual(other!.trace, first!.trace);
  });

  test('fixed seeds hold, and reach every way in which a commit resolves', () => {
    // The last two reach the rarest ways.
    const results = [...Array.from({ length: 23 }, (_, index) => index + 1), 71, 72].map((seed) => runSeed(seed));
    assert.deepEqual(
      results.flatMap(({ seed, violations }) => violations.map((text) => `seed ${seed}: ${text}`)),
      [],
    );
    assert.deepEqual(
      outcomeAnswers.filter((answer) => !results.some(({ counts }) => answer in counts)),
      [],
    );
  });
});
