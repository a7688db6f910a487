/** A bug to plant: in `file`, the one place that reads `from` comes to read `to`. */
export interface Mutant {
  readonly name: string;
  readonly file: string;
  readonly from: string;
  readonly to: string;
}

const consensus = 'src/actors/consensus';
const leadership = `${consensus}/leader/leadership.ts`;
const commitEngine = `${consensus}/commit-engine.ts`;

export const mutants: readonly Mutant[] = [
  {
    name: 'count any standby that ever acknowledged',
    file: leadership,
    from: '(standby) => standby.progress.ackedLsn))',
    to: '(standby) => (standby.progress.ackedLsn > 0 ? store.log.lastLsn : 0)))',
  },
  {
    name: 'take zero standbys as a majority',
    file: leadership,
    from: 'commits.evaluate(',
    to: 'commits.evaluate(![...standbys].some((standby) => standby.peer) ? [store.durableLsn] : ',
  },
  {
    name: 'count the leader before its fsync',
    file: leadership,
    from: 'standbys.marksOfVoters(store.durableLsn,',
    to: 'standbys.marksOfVoters(store.log.lastLsn,',
  },
  {
    name: 'acknowledge before fsync',
    file: `${consensus}/role/follower.ts`,
    from: 'wal.afterSync(() => this.acknowledge());',
    to: "this.leader.send({ type: 'appended', term: this.term, lsn: this.matchedLsn });",
  },
  { name: 'drop the own-term gate', file: commitEngine, from: ' && log.holds({ lsn, term })', to: '' },
  {
    name: 'forget a vote on restart',
    file: `${consensus}/log-store.ts`,
    from: 'this.vote = metadata.vote;',
    to: 'this.vote = { ...metadata.vote, votedFor: null };',
  },
  {
    name: 'admit against a standby in catch-up',
    file: `${consensus}/leader/standbys.ts`,
    from: "this.of(voter)?.mode === 'streaming')",
    to: "(this.of(voter)?.mode ?? 'disconnected') !== 'disconnected')",
  },
  {
    name: 'apply a fact on receipt',
    file: leadership,
    from: 'commits.retained.add(lsn);',
    to: `commits.retained.add(lsn);
      if (payload.includes('"jobFinish"')) {
        const { state, machine } = this.pump;
        machine.apply(state, { ...this.store.log.entryAt(lsn), lsn: state.appliedLsn + 1 });
        state.appliedLsn--;
      }`,
  },
  {
    name: 'replay past the watermark',
    file: `${consensus}/recovery.ts`,
    from: 'const { witness, watermark } = metadata;',
    to: 'const [witness, watermark] = [metadata.witness, lastLsn];',
  },
  {
    name: 'resolve twice',
    file: commitEngine,
    from: "if (resolution !== 'ack') return scope.answer(",
    to: "if (resolution !== 'ack') scope.answer(",
  },
  {
    name: 'drop the attempt guard',
    file: 'src/state/apply/attempts.ts',
    from: 'attempt?.number !== fact.attempt',
    to: '!attempt',
  },
  {
    name: 'place a gang on one of its workers',
    file: 'src/state/apply/plans.ts',
    from: 'const shares = loads.map(',
    to: 'const shares = loads.slice(0, 1).map(',
  },
  {
    name: "launch a gang's command before the rest",
    file: 'src/actors/dispatch/orders.ts',
    from: "rank > 0 && seen !== 'running'",
    to: 'false',
  },
  {
    name: "book only a gang's first worker",
    file: 'src/state/indexes/indexes.ts',
    from: 'addTo(worker.used, need, sign);',
    to: 'if (nodeRank === 0) addTo(worker.used, need, sign);',
  },
  {
    name: 'start ranks again when asked again',
    file: 'src/worker/core/steps.ts',
    from: ' && !hosted.started.has(call.step))\n',
    to: ' && !hosted.steps.has(call.step))\n',
  },
  {
    name: 'forget what a pool has lent',
    file: 'src/state/indexes/indexes.ts',
    from: 'if (row.spec.resources) addTo',
    to: 'if (false) addTo',
  },
  {
    name: "ignore an owner's limit",
    file: 'src/state/quotas.ts',
    from: 'if (most === Infinity) continue;',
    to: 'continue;',
  },
  { name: 'drop the key check', file: 'src/state/apply.ts', from: 'findRepeat(state, entry) ?? ', to: '' },
  {
    name: "go by the leader's own clock",
    file: `${consensus}/replica.ts`,
    from: 'new ClusterTime(scope.clock, store,',
    to: 'new ClusterTime(scope.clock, Object.create(store, { voters: { value: [] } }),',
  },
  {
    name: 'wait to be replaced after a full disk',
    file: `${consensus}/lifecycle.ts`,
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
    file: `${consensus}/leader/membership-changes.ts`,
    from: 'obstacles.length > 0',
    to: 'false',
  },
  {
    name: 'give up on a launch that a crash interrupted',
    file: 'src/worker/core/attempts.ts',
    from: "      ports.record.append({ type: 'forgotten', key });",
    to: "      this.end(lost(key, 'the worker found no process'));",
  },
  {
    name: 'let a new incarnation vote',
    file: `${consensus}/lifecycle.ts`,
    from: 'incarnation: this.newIncarnation }',
    to: 'incarnation: this.settings.name }',
  },
];
