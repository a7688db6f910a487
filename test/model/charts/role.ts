import assert from 'node:assert/strict';
import { roleChart } from '../../../src/machines/role.js';
import { origin } from '../../../src/raft/log.js';
import type { MessageOf } from '../../../src/raft/messages.js';
import { modelTest, type Cause } from '../harness.js';
import { noop, Rig } from '../rig.js';
import { settleMs } from '../stage.js';

type Ballot = MessageOf<'voteRequest'>['ballot'];

/** In these a leader with a quorum is known, so an uninvited candidate is ignored. */
const led = ['following', 'writable', 'transferring'];
const unled = ['orphaned', 'waiting', 'doubting', 'preCandidate', 'candidate', 'establishing', 'noQuorum'];

class Scene extends Rig {
  termBefore = 0;

  /** It learns that it is a founder, and gains and loses a leader, before its disk has taken the first entry. */
  beginToForm() {
    this.disk.stall();
    this.announceCluster();
    this.c2.ask({ type: 'heartbeat', term: 1, committedLsn: 0, round: 0 });
    this.advance();
    this.c2.hangUp();
    this.advance();
  }

  /** c2 stands for the term that is `ahead` of ours. */
  solicit(ballot: Ballot, ahead: number, last = this.last) {
    this.c2.ask({ type: 'voteRequest', term: this.term + ahead, ballot, last, committedLsn: 0 });
  }

  /** By how much our term has risen in this step, and what c2 has been told of its candidacy. */
  assertVerdict(rise: number, ...answers: string[]) {
    const told = this.c2.heard.map(({ type }) => type).filter((type) => ['voteGranted', 'staleTerm'].includes(type));
    assert.deepEqual([this.term - this.termBefore, told], [rise, answers]);
  }

  assertSolicited(...ballots: Ballot[]) {
    assert.deepEqual(
      this.c1.all('voteRequest').map(({ ballot }) => ballot),
      ballots,
    );
  }
}

/** A timer that starts an election, unless a leader has said that we are no longer a member. */
const standing = (delay: string): Record<string, Cause<Scene>> => ({
  [`${delay} passes`]: {
    event: `after ${delay}`,
    holds: ['mayStand'],
    run: () => {},
    effect: (rig) => [rig.assertSolicited('preVote'), rig.assertVerdict(0)],
  },
  [`${delay} passes after a removal`]: {
    event: `after ${delay}`,
    isLast: true,
    run: ({ c1 }) => c1.answer({ type: 'notMember' }),
    effect: (rig) => rig.assertSolicited(),
  },
});

const candidacies: Record<string, Cause<Scene>> = {
  'a worthy pre-candidate asks': {
    event: 'preVoteRequest',
    holds: ['deservesVote'],
    from: unled,
    run: (rig) => rig.solicit('preVote', 1),
    effect: (rig) => rig.assertVerdict(0, 'voteGranted'),
  },
  'a stale pre-candidate asks': {
    event: 'preVoteRequest',
    from: unled,
    run: (rig) => rig.solicit('preVote', 0, origin),
    effect: (rig) => rig.assertVerdict(0, 'staleTerm'),
  },
  'a pre-candidate challenges a leader': {
    event: 'preVoteRequest',
    holds: ['deservesVote', 'challengesQuorum'],
    from: led,
    run: (rig) => rig.solicit('preVote', 1),
    effect: (rig) => rig.assertVerdict(0),
  },
  'a worthy candidate asks': {
    event: 'voteRequest',
    holds: ['deservesVote', 'isNewerTerm', 'isUninvited'],
    from: unled,
    run: (rig) => rig.solicit('vote', 1),
    effect: (rig) => rig.assertVerdict(1, 'voteGranted'),
  },
  'a candidate challenges a leader': {
    event: 'voteRequest',
    holds: ['deservesVote', 'isNewerTerm', 'isUninvited', 'challengesQuorum'],
    from: led,
    run: (rig) => rig.solicit('vote', 1),
    effect: (rig) => rig.assertVerdict(0),
  },
  'an invited candidate asks': {
    event: 'voteRequest',
    holds: ['deservesVote', 'isNewerTerm'],
    from: led,
    run: (rig) => rig.solicit('invited', 1),
    effect: (rig) => rig.assertVerdict(1, 'voteGranted'),
  },
  'a candidate with a shorter log asks': {
    event: 'voteRequest',
    holds: ['isNewerTerm'],
    run: (rig) => rig.solicit('invited', 1, origin),
    effect: (rig) => rig.assertVerdict(1),
  },
  'a stale candidate asks': {
    event: 'voteRequest',
    run: (rig) => rig.solicit('invited', -1),
    effect: (rig) => rig.assertVerdict(0, 'staleTerm'),
  },
};

const following: Record<string, Cause<Scene>> = {
  'a new leader speaks': {
    event: 'fromLeader',
    run: ({ c1, term }) => c1.ask({ type: 'heartbeat', term: term + 1, committedLsn: 0, round: 0 }),
    effect: (rig) => assert.equal(rig.c1.last('alive')?.term, rig.termBefore + 1),
  },
  'a deposed leader speaks': {
    event: 'fromLeader',
    holds: ['isStaleTerm'],
    run: ({ c2, term }) => c2.ask({ type: 'heartbeat', term: term - 1, committedLsn: 0, round: 0 }),
    effect: (rig) => rig.assertVerdict(0, 'staleTerm'),
  },
  'a peer knows a newer term': {
    event: 'newerTerm',
    run: ({ c1, term }) => c1.answer({ type: 'staleTerm', term: term + 1 }),
    effect: (rig) => rig.assertVerdict(1),
  },
  'the cluster forms': {
    event: 'formed',
    from: ['orphaned', 'doubting', 'following'],
    run: (rig) => rig.disk.repair(),
    effect: ({ c1 }) => assert.equal(c1.last('hello')?.cluster?.id, 'model'),
  },
  'the leader hangs up': { event: 'leaderDisconnected', run: ({ c1 }) => c1.hangUp() },
  'its patience runs out': { event: 'after patience', run: () => {}, effect: (rig) => rig.assertSolicited() },
  'an election timeout passes': {
    event: 'after electionTimeout',
    run: () => {},
    effect: (rig) => rig.assertSolicited(),
  },
};

const elections: Record<string, Cause<Scene>> = {
  ...standing('stagger'),
  ...standing('jitter'),
  ...standing('preVoteTimeout'),
  'it counts its own pre-vote': { event: 'preVoteGranted', effect: (rig) => rig.assertSolicited('preVote') },
  'a peer grants a pre-vote': {
    event: 'preVoteGranted',
    holds: ['completesMajority'],
    run: ({ c1, term }) => c1.answer({ type: 'voteGranted', term: term + 1, preVote: true }),
    effect: (rig) => [rig.assertSolicited('vote'), rig.assertVerdict(1)],
  },
  'a peer offers its longer log': {
    event: 'offer',
    run: ({ c1, term, last }) =>
      c1.answer({ type: 'offer', term, previous: last, last: { lsn: 2, term }, entries: [noop(2, term)] }),
    effect: (rig) => assert.deepEqual([rig.status.lastLsn, rig.c1.all('appended')], [2, []]),
  },
  'the leader invites it to take over': {
    event: 'takeOver',
    holds: ['mayStand'],
    run: ({ c1, term }) => c1.ask({ type: 'takeOver', term }),
    effect: (rig) => [rig.assertSolicited('invited'), rig.assertVerdict(1)],
  },
  'it counts its own vote': { event: 'voteGranted', effect: ({ c1 }) => assert.deepEqual(c1.all('append'), []) },
  'a peer grants a vote': {
    event: 'voteGranted',
    holds: ['completesMajority'],
    run: ({ c1, term }) => c1.answer({ type: 'voteGranted', term, preVote: false }),
    effect: ({ c1, term }) => assert.deepEqual(c1.last('append')?.entries, [noop(2, term)]),
  },
  'the ballot times out': { event: 'after ballotTimeout' },
};

const leading: Record<string, Cause<Scene>> = {
  'the no-op commits': { event: 'noopApplied', holds: ['hasQuorum'], run: (rig) => rig.acknowledge(rig.c1) },
  'the no-op commits as its standby falters': {
    event: 'noopApplied',
    run(rig) {
      rig.acknowledge(rig.c1);
      rig.c1.answer({ type: 'mismatch', term: rig.term, previousLsn: 2, hint: origin });
    },
  },
  'a heartbeat is due': {
    event: 'tick',
    run: () => {},
    effect: ({ c1, c2 }) => assert(c1.last('heartbeat') && c2.last('heartbeat')),
  },
  'its disk stalls': {
    event: 'tick',
    holds: ['isDiskStalled'],
    run: (rig) => [rig.disk.stall(), rig.rewriteVote()],
    effect: (rig) => rig.assertLogged(/stepping down: its disk has stalled/),
  },
  'nobody answers': {
    event: 'tick',
    holds: ['isOutOfTouch'],
    from: ['establishing', 'noQuorum'],
    run: ({ c1, c2 }) => (c1.answersHeartbeats = c2.answersHeartbeats = false),
    effect: (rig) => rig.assertLogged(/stepping down: it cannot hear a majority/),
  },
  'its only standby dies': { event: 'standbysChanged', holds: ['lacksQuorum'], run: ({ c1 }) => c1.die() },
  'a standby catches up': { event: 'standbysChanged', holds: ['hasQuorum'], run: (rig) => rig.acknowledge(rig.c2) },
  'upkeep is due': {
    event: 'tendDue',
    run: (rig) => [(rig.c1.acknowledges = true), rig.submit()],
    effect: (rig) => rig.until('a checkpoint', () => rig.c1.last('append')?.entries[0]?.kind === 'noop'),
  },
  'an operator asks for a transfer': {
    event: 'transfer',
    run: (rig) => rig.controller.consensus.transferLeadership('c1', () => {}),
    effect: ({ c1, term }) => assert.deepEqual(c1.all('takeOver'), [{ type: 'takeOver', term }]),
  },
};

/** So that an effect sees only what its own step did. */
function afresh({ run, ...cause }: Cause<Scene>): Cause<Scene> {
  if (!run) return cause;
  return {
    ...cause,
    run(rig, next) {
      [rig.c1.heard, rig.c2.heard, rig.termBefore] = [[], [], rig.term];
      run(rig, next);
    },
  };
}

/** The role and leader in its status, and what a write is told at once. */
const shows = (role: string, leader: string | null, write: string | undefined) => (rig: Scene) => {
  const { status, controller } = rig;
  const answer = rig.answerTo((reply) => controller.consensus.whenWritable(reply));
  assert.deepEqual([status.role, status.leader, answer, status.fenced], [role, leader, write, null]);
};

const causes = Object.entries({ ...following, ...candidacies, ...elections, ...leading });

export default modelTest<Scene>({
  chart: roleChart,
  settleMs,
  start(trace, plan) {
    const isForming = plan.includes('the cluster forms');
    const rig = new Scene(isForming ? null : { vote: { term: 1, votedFor: null } });
    rig.boot(trace, 'role', { diskStallMs: 200 }).advance();
    if (isForming) rig.beginToForm();
    trace.clear();
    return rig;
  },
  causes: Object.fromEntries(causes.map(([name, cause]) => [name, afresh(cause)])),
  checks: {
    following: shows('follower', 'c1', 'no_leader'),
    orphaned: shows('follower', null, 'no_leader'),
    waiting: shows('follower', null, 'no_leader'),
    doubting: shows('follower', null, 'no_leader'),
    preCandidate: shows('candidate', null, 'no_leader'),
    candidate: shows('candidate', null, 'no_leader'),
    establishing: shows('leader', 'c3', undefined),
    writable: shows('leader', 'c3', 'ok'),
    noQuorum: shows('leader', 'c3', 'no_quorum'),
    transferring: shows('leader', 'c3', undefined),
  },
});
