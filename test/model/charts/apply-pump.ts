import assert from 'node:assert/strict';
import { applyPumpChart } from '../../../src/machines/apply-pump.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';

const moreThanASlice = 2100;
const backlog = ({ status }: Rig) => status.committedLsn - status.appliedLsn;

/** A follower applies a few entries only at a heartbeat. */
function commit(rig: Rig, count: number) {
  const committedLsn = rig.last.lsn + count;
  rig.replicate(count);
  rig.c1.ask({ type: 'heartbeat', term: 1, committedLsn, round: 0 });
}

function replicateAndWait(rig: Rig) {
  commit(rig, 2);
  rig.advance();
}

export default modelTest<Rig>({
  chart: applyPumpChart,
  start(trace) {
    const rig = new Rig().boot(trace, 'applyPump');
    rig.advance();
    replicateAndWait(rig);
    // So that the next append is not taken as one of a stream, whose commits are applied together.
    rig.advance(50);
    trace.clear();
    return rig;
  },
  causes: {
    'entries commit': {
      event: 'committed',
      holds: ['hasBacklog'],
      run: (rig, next) => (next === 'a slice leaves some' ? rig.replicate(moreThanASlice) : commit(rig, 1)),
    },
    'a slice leaves some': {
      event: 'sliceApplied',
      holds: ['hasBacklog'],
      effect: (rig) => assert(backlog(rig) < moreThanASlice),
    },
    'a slice takes all': { event: 'sliceApplied' },
    'the state diverges': { event: 'halt', run: (rig) => rig.replica.scope.diverge('the test says so') },
    'a snapshot of all arrives': { event: 'stateReplaced', run: (rig) => rig.sendSnapshot(rig.last.lsn) },
    'a snapshot of some arrives': {
      event: 'stateReplaced',
      holds: ['hasBacklog'],
      run: (rig) => rig.sendSnapshot(2),
      effect: (rig) => rig.until('the rest to be applied', () => backlog(rig) === 0),
    },
  },
  checks: {
    idle: (rig) => assert.equal(backlog(rig), 0),
    applying: (rig) => assert(backlog(rig) > 0),
    halted(rig) {
      const { appliedLsn } = rig.status;
      const codes: unknown[] = [];
      rig.replica.pump.whenApplied(appliedLsn, (result) => codes.push(result.ok || result.error.code));
      replicateAndWait(rig);
      assert.deepEqual([rig.status.appliedLsn, codes], [appliedLsn, ['fenced']]);
      assert(backlog(rig) >= 2);
    },
  },
});
