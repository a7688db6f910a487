import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Log, origin } from '../../src/raft/log.js';
import { inPieces, joinPieces, maxBatchBytes } from '../../src/raft/progress.js';
import { reachedByMajority } from '../../src/raft/quorum.js';
import { holds } from '../support/properties.js';
import { suite } from '../support/suite.js';

function logOf(terms: number[]) {
  const log = new Log(origin);
  terms.forEach((term, index) => log.append({ lsn: index + 1, term, kind: 'noop', payload: '{}' }));
  return log;
}

const ascending = (terms: number[]) => terms.toSorted((a, b) => a - b);

suite('raft', (test) => {
  test('the majority mark is the highest that more than half of the voters have reached', () => {
    holds(
      fc.property(fc.array(fc.nat(12), { minLength: 1, maxLength: 9 }), (marks) => {
        let naive = 12;
        while (2 * marks.filter((mark) => mark >= naive).length <= marks.length) naive--;
        assert.equal(reachedByMajority(marks), naive);
      }),
    );
  });

  test('backing off finds the last shared entry, a whole term at a time', () => {
    const run = fc.array(fc.nat(3), { maxLength: 40 }).map(ascending);
    holds(
      fc.property(run, run, run, (shared, ours, theirs) => {
        const leader = logOf([...shared, ...ours.map((term) => 4 + 2 * term)]);
        const follower = logOf([...shared, ...theirs.map((term) => 5 + 2 * term)]);
        let [probe, rounds] = [leader.last, 0];
        for (; !follower.holds(probe); rounds++) probe = leader.lastPossibleMatch(follower.lastPossibleMatch(probe));
        assert.equal(probe.lsn, shared.length);
        assert.ok(rounds <= new Set(ours).size);
      }),
    );
  });

  test('a large entry survives its pieces, wherever a character straddles two', () => {
    for (const padding of ['', 'x']) {
      const entries = [{ lsn: 1, term: 1, kind: 'data', payload: padding + '😀'.repeat(maxBatchBytes + 9) }] as const;
      const messages = inPieces({ type: 'append', term: 1, committedLsn: 0, previous: { lsn: 0, term: 0 }, entries });
      const pieces = messages.map((message) => (message.type === 'piece' ? Buffer.from(message.chunk).toString() : ''));
      const append = messages.find((message) => message.type === 'append')!;
      assert.deepEqual([messages.length, joinPieces(pieces.join(''), append)?.entries], [3, entries]);
      assert.equal(joinPieces(pieces[1]!, append), undefined);
    }
  });
});
