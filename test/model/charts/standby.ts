// The real controller leads, c2 keeps its quorum, and c1 is the standby under test.
import assert from 'node:assert/strict';
import { standbyChart } from '../../../src/machines/standby.js';
import { origin } from '../../../src/raft/log.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';
import { settleMs } from '../stage.js';

const moreThanAWindow = 130;

function commit(rig: Rig, count = 1, payload = '{}') {
  for (let made = 0; made < count; made++) {
    const lsn = rig.replica.role!.leadership!.append('noop', payload);
    rig.until('a commit', () => rig.replica.pump.state.appliedLsn === lsn);
  }
}

/** With more chunks than may be in flight at once. */
function fillState(rig: Rig) {
  for (let count = 0; count < 8; count++) rig.submit({ command: ['echo', 'x'.repeat(300_000)] });
  rig.advance(100);
}

function mismatch({ c1, term }: Rig) {
  c1.answer({ type: 'mismatch', term, previousLsn: c1.last('append')!.previous.lsn, hint: origin });
}

const alive = ({ c1, term }: Rig, wantsSnapshot = false) => c1.answer({ type: 'alive', term, round: 0, wantsSnapshot });
const installed = ({ c1, term }: Rig) =>
  c1.answer({ type: 'snapshotInstalled', term, lsn: c1.last('snapshotBegin')!.header.lsn });
const memberC1 = ({ status }: Rig) => status.members.find(({ id }) => id === 'c1')!;

/** The mode that operators see, and whether a new entry is sent on at once. */
const shows = (mode: string, isSentEntries?: boolean) => (rig: Rig) => {
  assert.equal(memberC1(rig).mode, mode);
  if (isSentEntries === undefined) return;
  const before = rig.c1.all('append').length;
  commit(rig);
  assert.equal(rig.c1.all('append').length > before, isSentEntries);
};

export default modelTest<Rig>({
  chart: standbyChart,
  settleMs,
  start(trace, plan) {
    const rig = new Rig();
    rig.c1.isUp = false;
    rig.boot(trace, 'standby c1', { snapshotEvery: plan.includes('it needs what a snapshot replaced') ? 2 : null });
    rig.lead();
    if (plan.includes('it stores a chunk')) fillState(rig);
    trace.clear();
    return rig;
  },
  causes: {
    'it comes up': {
      event: 'linkOpened',
      from: ['disconnected'],
      run: ({ c1 }) => (c1.isUp = true),
      effect: ({ c1 }) => assert.equal(c1.all('append').length, 1),
    },
    'it dies': { event: 'linkClosed', from: ['catchingUp', 'streaming', 'silent'], run: ({ c1 }) => c1.die() },
    'it has a little': {
      event: 'appended',
      from: ['catchingUp', 'silent'],
      run: (rig) => rig.acknowledge(rig.c1, 1),
      effect: (rig) => assert(memberC1(rig).ackedLsn! >= 1 && memberC1(rig).ackedLsn! < rig.last.lsn),
    },
    'it has all': {
      event: 'appended',
      holds: ['isCurrent'],
      from: ['catchingUp', 'silent'],
      run: (rig) => rig.acknowledge(rig.c1),
      effect: (rig) => assert.equal(memberC1(rig).ackedLsn, rig.last.lsn - 1),
    },
    'it makes room in a full window': {
      event: 'appended',
      from: ['streaming'],
      isLast: true,
      run: (rig) => [commit(rig, moreThanAWindow), rig.acknowledge(rig.c1, rig.last.lsn - 10)],
      effect: (rig) => assert.equal(rig.c1.last('append')!.entries.at(-1)!.lsn, rig.last.lsn),
    },
    'its log differs': {
      event: 'mismatch',
      holds: ['answersProbe'],
      run: mismatch,
      effect: ({ c1 }) => assert.deepEqual(c1.last('append')!.previous, origin),
    },
    'it needs what a snapshot replaced': { event: 'compactedPast', from: ['probing'], run: mismatch },
    'the log is dropped past it': {
      event: 'compactedPast',
      from: ['replaying', 'streaming'],
      isLast: true,
      run(rig) {
        commit(rig, moreThanAWindow);
        // What compaction does once a standby would pin too much memory.
        rig.replica.store.log.forgetThrough(rig.last.lsn);
        commit(rig);
      },
    },
    'it asks for a snapshot': {
      event: 'alive',
      holds: ['wantsSnapshot'],
      from: ['streaming'],
      run: (rig) => alive(rig, true),
    },
    'it stores a chunk': {
      event: 'chunkStored',
      run(rig) {
        const { c1, term } = rig;
        rig.advance(50);
        assert.equal(c1.all('snapshotChunk').length, 4);
        c1.heard = c1.all('snapshotBegin');
        c1.answer({ type: 'chunkStored', term });
      },
      effect: (rig) => [rig.advance(50), assert.equal(rig.c1.all('snapshotChunk').length, 1)],
    },
    'it installs a snapshot that is behind': {
      event: 'snapshotInstalled',
      run: installed,
      effect: (rig) => assert.equal(memberC1(rig).ackedLsn, rig.c1.last('snapshotBegin')!.header.lsn),
    },
    'it rejects the snapshot': {
      event: 'snapshotRejected',
      run: ({ c1, term }) => c1.answer({ type: 'snapshotRejected', term, reason: 'no room' }),
      effect: (rig) => rig.assertLogged(/rejected a snapshot: no room/),
    },
    'the rest is over': {
      event: 'after snapshotRetry',
      run: ({ c1 }) => (c1.heard = []),
      effect: ({ c1 }) => assert.equal(c1.all('append').length, 1),
    },
    'it stops answering': { event: 'tick', holds: ['isSilent'], run: ({ c1 }) => (c1.answersHeartbeats = false) },
    'its disk hangs': { event: 'tick', holds: ['isStalled'], run: (rig) => commit(rig) },
    'it falls far behind': {
      event: 'tick',
      holds: ['isFarBehind'],
      isLast: true,
      run: (rig) => [commit(rig, moreThanAWindow), commit(rig, 1, 'x'.repeat(9 * 1024 * 1024))],
    },
    'it answers again': { event: 'alive', from: ['silent'], run: (rig) => alive(rig) },
  },
  checks: {
    disconnected: shows('disconnected', false),
    probing: shows('catchingUp', false),
    replaying: shows('catchingUp'),
    snapshotting(rig) {
      shows('catchingUp', false)(rig);
      assert.equal(rig.c1.all('snapshotBegin').length, 1);
    },
    resting: shows('catchingUp', false),
    streaming: shows('streaming', true),
    silent: shows('disconnected', false),
  },
});
