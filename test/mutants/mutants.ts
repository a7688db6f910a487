/** A bug to plant: in `file`, the one place that reads `from` comes to read `to`. */
export interface Mutant {
  readonly name: string;
  readonly file: string;
  readonly from: string;
  readonly to: string;
  readonly imports?: string;
}

const leadership = 'src/actors/leader/leadership.ts';
const commitEngine = 'src/actors/commit-engine.ts';

export const mutants: readonly Mutant[] = [
  {
    name: 'count any standby that ever acknowledged',
    file: leadership,
    from: '(standby) => standby.progress.ackedLsn))',
    to: '(standby) => (standby.progress.ackedLsn > 0 ? store.log.lastLsn : 0)))',
  },
  {
    name: 'take zero standbys as a majority',
    file: commitEngine,
    from: 'reachedByMajority(durableLsns);',
    to: 'this.replica.store.voters.some((voter) => this.replica.peers.linkTo(voter)) ? reachedByMajority(durableLsns) : this.replica.store.durableLsn;',
  },
  {
    name: 'count the leader before its fsync',
    file: leadership,
    from: 'standbys.marksOfVoters(store.durableLsn,',
    to: 'standbys.marksOfVoters(store.log.lastLsn,',
  },
  {
    name: 'acknowledge before fsync',
    file: 'src/actors/role/follower.ts',
    from: 'wal.afterSync(() => this.acknowledge());',
    to: "this.leader.send({ type: 'appended', term: this.term, lsn: this.matchedLsn });",
  },
  { name: 'drop the own-term gate', file: commitEngine, from: ' && log.holds({ lsn, term })', to: '' },
  {
    name: 'forget a vote on restart',
    file: 'src/actors/log-store.ts',
    from: 'this.vote = standing.vote;',
    to: 'this.vote = { ...standing.vote, votedFor: null };',
  },
  {
    name: 'admit against a standby in catch-up',
    file: 'src/actors/leader/standbys.ts',
    from: "this.of(voter)?.mode === 'streaming')",
    to: "(this.of(voter)?.mode ?? 'disconnected') !== 'disconnected')",
  },
  {
    name: 'apply a fact on receipt',
    file: leadership,
    imports: "import { applyCommittedEntry } from '../../state/apply.js';\n",
    from: 'commits.retained.add(lsn);',
    to: `commits.retained.add(lsn);
      if (fact.type === 'jobFinish') {
        const { state, store } = this.replica;
        applyCommittedEntry(state, { ...store.log.entryAt(lsn), lsn: state.appliedLsn + 1 });
        state.appliedLsn--;
      }`,
  },
  {
    name: 'replay past the watermark',
    file: 'src/actors/lifecycle/replay.ts',
    from: 'const { witness, watermark } = standing;',
    to: 'const [witness, watermark] = [standing.witness, lastLsn];',
  },
  {
    name: 'resolve twice',
    file: commitEngine,
    from: "if (value === 'failed') return answer(",
    to: "if (value === 'failed') answer(",
  },
  {
    name: 'drop the attempt guard',
    file: 'src/state/apply/attempts.ts',
    from: ' || attempt.number !== fact.attempt',
    to: '',
  },
  { name: 'drop the key check', file: 'src/state/apply.ts', from: 'findRepeat(state, entry) ?? ', to: '' },
  {
    name: "go by the leader's own clock",
    file: 'src/actors/replica.ts',
    from: 'voters: () => this.store.voters,',
    to: 'voters: () => [],',
  },
  {
    name: 'wait to be replaced after a full disk',
    file: 'src/actors/lifecycle/lifecycle.ts',
    from: 'mayReopenLog: () => !this.isLogDistrusted',
    to: 'mayReopenLog: () => false',
  },
  {
    name: "blame the job for its worker's disk",
    file: 'src/actors/dispatch/failed-launches.ts',
    from: 'faults.has(worker)) return decide(true);',
    to: 'faults.has(worker)) return decide(false);',
  },
  {
    name: 'raise the level without asking the members',
    file: 'src/actors/leader/membership-changes.ts',
    from: 'obstacles.length > 0',
    to: 'false',
  },
  {
    name: 'let a new incarnation vote',
    file: 'src/actors/lifecycle/lifecycle.ts',
    from: 'incarnation: this.newIncarnation }',
    to: 'incarnation: this.settings.name }',
  },
];
