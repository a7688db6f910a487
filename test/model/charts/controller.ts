import assert from 'node:assert/strict';
import { controllerChart } from '../../../src/machines/controller.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';

const falseWitness = { lsn: 1, digest: 'none', counts: { jobs: 7 } };

class Scene extends Rig {
  hasStopped = false;

  stop() {
    this.controller.stop(() => (this.hasStopped = true));
  }

  /** Both peers report another digest for the no-op of its own term. */
  contradict() {
    if (!this.controller.consensus.isLeading()) this.lead();
    const { lsn, digest } = this.c2.last('digest')!;
    for (const peer of [this.c1, this.c2]) peer.answer({ type: 'digest', lsn, digest: `${digest}0` });
  }

  get hasSetFilesAside() {
    return this.disk.list().some((name) => name.startsWith('aside-'));
  }
}

const fencedFor = (reason: RegExp) => (rig: Scene) => assert.match(rig.status.fenced ?? '', reason);

/** What a stale read is told, and whether a peer that calls is greeted, and as whom. */
const shows = (read: string, greeting: 'itself' | 'a newcomer' | 'nobody') => (rig: Scene) => {
  const answer = rig.answerTo((reply) => rig.controller.consensus.whenReadable(true, reply));
  assert.deepEqual([answer, rig.hasStopped], [read, false]);
  const said: string[] = [];
  rig.controller.consensus.acceptPeer({ listen: () => {}, send: (text) => void said.push(text), close: () => {} });
  const speaker = said[0]?.includes('"incarnation":"c3"') ? 'itself' : 'a newcomer';
  assert.equal(said.length === 0 ? 'nobody' : speaker, greeting);
};

export default modelTest<Scene>({
  chart: controllerChart,
  start(trace, plan) {
    const rig = new Scene({
      watermark: 1,
      witness: plan.includes('replay ends in another state') ? falseWitness : null,
    });
    if (plan.includes('the log is damaged')) rig.disk.overwrite('identity.json', Buffer.from('rot'));
    rig.boot(trace, 'controller');
    if (plan.includes('the disk works, and the log is not trusted'))
      Object.assign(rig.controller.consensus.lifecycle, { isLogDistrusted: true });
    return rig;
  },
  causes: {
    'the log opens': { event: 'logOpened' },
    'the log is damaged': { event: 'corrupt', effect: fencedFor(/CORRUPT/) },
    'replay ends well': {
      event: 'verified',
      effect: ({ status }) => assert.deepEqual(status.recovery, { log: 'CLEAN', state: 'CLEAN' }),
    },
    'replay ends in another state': { event: 'diverged', from: ['replaying'], effect: fencedFor(/0 jobs, not 7/) },
    'a majority has another digest': {
      event: 'diverged',
      from: ['serving'],
      isLast: true,
      run: (rig) => rig.contradict(),
      effect: fencedFor(/a majority has/),
    },
    'a snapshot heals it': { event: 'healed', run: (rig) => [rig.advance(), rig.sendSnapshot(2)] },
    'a sync fails': {
      event: 'failed',
      from: ['reading', 'serving', 'divergent', 'probingDisk', 'stopping'],
      run(rig) {
        rig.disk.failsNextSync = true;
        if (rig.controller.consensus.lifecycle.replica?.role) rig.rewriteVote();
      },
      effect: (rig) => rig.status.fenced !== null || assert(rig.hasStopped),
    },
    'an invariant breaks': {
      event: 'failed',
      isLast: true,
      run: (rig) => rig.controller.consensus.lifecycle.scope.fail(new Error('the test says so')),
      effect: (rig) => rig.assertLogged(/an invariant is broken/),
    },
    'it is time to try the disk': { event: 'after diskRetry' },
    'the disk works': {
      event: 'diskWorks',
      holds: ['mayReopenLog'],
      effect: (rig) => assert(!rig.disk.list().includes('probe')),
    },
    'the disk works, and the log is not trusted': { event: 'diskWorks', isLast: true },
    'nobody replaces a log that may still be good': {
      event: 'after replacement',
      holds: ['mayReopenLog'],
      isLast: true,
      run: (rig) => Object.assign(rig.controller.consensus.lifecycle, { isLogDistrusted: false }),
    },
    'a leader addresses its new self': {
      event: 'replaced',
      run(rig) {
        assert(!rig.hasSetFilesAside);
        rig.c1.ask({ type: 'heartbeat', term: 1, committedLsn: 0, round: 0 });
      },
    },
    'its files are set aside': {
      event: 'filesSetAside',
      effect(rig) {
        rig.advance();
        assert.deepEqual([rig.hasSetFilesAside, rig.status.fenced, rig.status.role], [true, null, 'learner']);
      },
    },
    'it is told to stop': {
      event: 'stop',
      from: ['replaying', 'serving', 'divergent', 'stopping'],
      run: (rig) => rig.stop(),
    },
    'it is told to stop with no log open': {
      event: 'stop',
      from: ['reading', 'offline', 'probingDisk', 'awaitingReplacement', 'settingAside'],
      isLast: true,
      run: (rig) => rig.stop(),
      effect: (rig) => assert(rig.hasStopped),
    },
    'it is told to stop while it leads': {
      event: 'stop',
      holds: ['isLeader'],
      from: ['active'],
      run: (rig) => rig.lead().stop(),
      effect: (rig) => rig.until('an order to take over', () => rig.c2.last('takeOver')),
    },
    'its successor speaks': {
      event: 'transferred',
      run: ({ c2, term }) => c2.ask({ type: 'heartbeat', term: term + 1, committedLsn: 0, round: 0 }),
    },
    'the log is sealed': { event: 'sealed' },
    'the disk hangs': { event: 'after diskStall', run: (rig) => rig.disk.stall() },
  },
  checks: {
    reading: (rig) => shows(rig.status.fenced ? 'fenced' : 'not_ready', 'nobody')(rig),
    replaying: shows('not_ready', 'nobody'),
    active: shows('ok', 'itself'),
    transferring: shows('ok', 'itself'),
    divergent: shows('fenced', 'itself'),
    offline: shows('fenced', 'nobody'),
    probingDisk: shows('fenced', 'nobody'),
    awaitingReplacement: shows('fenced', 'a newcomer'),
    settingAside: shows('fenced', 'nobody'),
    stopping: (rig) => assert.deepEqual([rig.status.ready, rig.status.leader, rig.hasStopped], [false, null, false]),
    stopped: (rig) => assert(rig.hasStopped),
  },
});
