// Generated from src/machines/role.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'role',
  initial: 'follower',
  on: {
    fromLeader: [
      { guard: 'isStaleTerm', actions: 'refuseStaleTerm' },
      { target: '.follower.following', actions: ['adoptTerm', 'followSender'] },
    ],
    newerTerm: { target: '.follower.doubting', actions: 'adoptTerm' },
    preVoteRequest: [{ guard: 'deservesVote', actions: 'grantVote' }, { actions: 'denyVote' }],
    voteRequest: [
      { guard: 'deservesVote', target: '.follower.waiting', actions: ['adoptTerm', 'grantVote'] },
      { guard: 'isNewerTerm', target: '.follower.doubting', actions: ['adoptTerm', 'denyVote'] },
      { actions: 'denyVote' },
    ],
  },
  states: {
    follower: {
      entry: 'resolveAsDemoted',
      initial: 'orphaned',
      on: { formed: '.orphaned' },
      states: {
        following: {
          description:
            'The leader was heard lately, so rivals are ignored. Of a stream of appends, one in 20 ms comes here.',
          exit: 'forgetLeader',
          on: {
            preVoteRequest: {},
            voteRequest: { guard: 'isUninvited' },
            formed: {},
            leaderDisconnected: 'orphaned',
            takeOver: { guard: 'mayStand', target: '#role.candidate' },
          },
          after: { electionTimeout: 'doubting' },
        },
        orphaned: {
          description: 'No socket to a leader, so there is no point in waiting out a timeout.',
          entry: 'beginHurry',
          after: { stagger: [{ guard: 'mayStand', target: '#role.preCandidate' }, { target: 'waiting' }] },
        },
        waiting: { after: { patience: 'doubting' } },
        doubting: {
          entry: 'seekOffers',
          on: { offer: { actions: 'acceptOffer' } },
          after: { jitter: [{ guard: 'mayStand', target: '#role.preCandidate' }, { target: 'waiting' }] },
        },
      },
    },
    preCandidate: {
      entry: 'solicitPreVotes',
      on: {
        preVoteGranted: [{ guard: 'completesMajority', target: 'candidate' }, { actions: 'countVote' }],
        offer: { actions: 'acceptOffer' },
      },
      after: {
        preVoteTimeout: [{ guard: 'mayStand', target: 'preCandidate', reenter: true }, { target: 'follower.waiting' }],
      },
    },
    candidate: {
      entry: 'solicitVotes',
      on: { voteGranted: [{ guard: 'completesMajority', target: 'leader' }, { actions: 'countVote' }] },
      after: { ballotTimeout: 'follower.doubting' },
    },
    leader: {
      entry: 'beginLeadership',
      exit: 'endLeadership',
      initial: 'establishing',
      on: {
        preVoteRequest: { guard: 'challengesQuorum' },
        voteRequest: { guard: 'challengesQuorum' },
        tick: [
          { guard: 'isDiskStalled', target: 'follower.waiting', actions: 'reportStepDown' },
          { guard: 'isOutOfTouch', target: 'follower.waiting', actions: 'reportStepDown' },
          { actions: 'sendHeartbeats' },
        ],
      },
      states: {
        establishing: {
          description: 'Until its no-op is applied, a leader does not know the state.',
          entry: 'holdRequests',
          on: {
            noopApplied: [
              { guard: 'hasQuorum', target: 'writable', actions: 'establishLeadership' },
              { target: 'noQuorum', actions: 'establishLeadership' },
            ],
          },
        },
        writable: {
          entry: 'admitRequests',
          on: {
            standbysChanged: { guard: 'lacksQuorum', target: 'noQuorum' },
            transfer: 'transferring',
            tendDue: { actions: 'tendCluster' },
          },
        },
        noQuorum: {
          entry: ['refuseRequests', 'resolveAsQuorumLost'],
          on: { standbysChanged: { guard: 'hasQuorum', target: 'writable' } },
        },
        transferring: {
          entry: ['holdRequests', 'beginTransfer'],
          exit: 'endTransfer',
          on: { standbysChanged: { guard: 'lacksQuorum', target: 'noQuorum' } },
          after: { electionTimeout: 'writable' },
        },
      },
    },
  },
});
