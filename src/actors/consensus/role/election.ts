import { isAhead } from '../../../raft/log.js';
import { isSameMember } from '../../../raft/membership.js';
import type { MessageOf } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import { maxBatchBytes } from '../../../raft/progress.js';
import { isMajority } from '../../../raft/quorum.js';
import type { CommitEngine } from '../commit-engine.js';
import type { LogStore } from '../log-store.js';
import type { Peers } from '../peers/peers.js';
import { mergeEntries } from './follower.js';

type VoteRequest = MessageOf<'voteRequest'>;

const maxOfferedBatches = 64;

/** Asking for votes, giving them and counting them. The role chart says when. */
export class Election {
  /** The incarnations that have granted the present ballot. */
  private readonly grants = new Set<string>();

  constructor(
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly peers: Peers,
  ) {}

  deservesVote({ term, last }: VoteRequest, candidate: Peer): boolean {
    const { vote, log } = this.store;
    const isFree =
      term > vote.term || (term === vote.term && [null, candidate.hello.incarnation].includes(vote.votedFor));
    return isFree && !isAhead(log.last, last);
  }

  grant({ term, ballot }: VoteRequest, candidate: Peer): void {
    const { store } = this;
    if (ballot === 'preVote') return candidate.send({ type: 'voteGranted', term, preVote: true });
    store.saveVote({ term, votedFor: candidate.hello.incarnation });
    store.wal.afterSync(() => candidate.send({ type: 'voteGranted', term, preVote: false }));
  }

  /**
   * Refuses a vote. A voter that has the longest log but may not stand, such as a fenced one, could block every
   * election. So it sends the candidate the missing entries in `offer` messages.
   */
  deny(request: VoteRequest, candidate: Peer, mayStand: boolean): void {
    const { term, log } = this.store;
    // A pre-vote names the term after the candidate's own.
    const candidateTerm = request.ballot === 'preVote' ? request.term - 1 : request.term;
    if (candidateTerm < term) return candidate.send({ type: 'staleTerm', term });
    if (mayStand || !isAhead(log.last, request.last)) return;
    let lsn = log.holds(request.last) ? request.last.lsn : request.committedLsn;
    for (let sent = 0; sent < maxOfferedBatches && lsn >= log.base.lsn && lsn < log.lastLsn; sent++) {
      const entries = log.batchAfter(lsn, maxBatchBytes);
      candidate.send({ type: 'offer', term, previous: log.positionAt(lsn), last: log.last, entries });
      lsn += entries.length;
    }
  }

  /**
   * Takes entries from a voter whose log is ahead of ours. That log is a prefix of some leader's, whose term is at
   * least that of our last entry, so this is as safe as a delayed append from that leader. Nothing is acknowledged.
   */
  acceptOffer({ previous, last, entries }: MessageOf<'offer'>): void {
    const { log } = this.store;
    if (isAhead(last, log.last) && log.holds(previous)) mergeEntries(this.store, this.commits, entries);
  }

  /**
   * Asks for pre-votes although our own log does not list us as a voter. If we were promoted without hearing of it, a
   * voter offers the entries that say so. If our removal has committed, the leader answers `notMember`.
   */
  seekOffers(): void {
    const { store } = this;
    if (!store.self?.voter) this.solicit(store.term + 1, 'preVote');
  }

  solicitPreVotes(countOwn: () => void): void {
    this.grants.clear();
    this.solicit(this.store.term + 1, 'preVote');
    countOwn();
  }

  /** Nobody hears of the term before our disk has: after a crash we could otherwise lead it twice. */
  solicitVotes(ballot: 'vote' | 'invited', countOwn: () => void): void {
    const { store } = this;
    const term = store.term + 1;
    this.grants.clear();
    store.saveVote({ term, votedFor: store.identity.incarnation });
    store.wal.afterSync(() => {
      if (store.term !== term) return;
      this.solicit(term, ballot);
      countOwn();
    });
  }

  count(incarnation: string): void {
    this.grants.add(incarnation);
  }

  completesMajority(incarnation: string): boolean {
    const grants = [...this.grants, incarnation].map((granted) => ({ incarnation: granted }));
    return isMajority(this.store.voters, (voter) => grants.some((grant) => isSameMember(grant, voter)));
  }

  private solicit(term: number, ballot: VoteRequest['ballot']): void {
    const { store, peers, commits } = this;
    const request = {
      type: 'voteRequest',
      term,
      ballot,
      last: store.log.last,
      committedLsn: commits.committedLsn,
    } as const;
    for (const voter of store.voters) peers.linkTo(voter)?.send(request);
  }
}
