import { initialTransition, transition, type ActorLogic, type SnapshotFrom } from 'xstate';
import { commitChart, type Resolution } from '../machines/commit.js';

type CommitSnapshot = SnapshotFrom<typeof commitChart>;

const [pending] = initialTransition(commitChart);
const resolved = new Map(
  (commitChart.events as Resolution[]).map((type) => [type, transition(commitChart, pending, { type })[0]]),
);

/**
 * What a commit actor runs: the commit chart, with each of its steps worked out once. The chart has no effects and its
 * snapshots are immutable, so all actors can share them, which more than halves the cost of one.
 */
export const commitLogic: ActorLogic<CommitSnapshot, { type: Resolution }> = {
  getInitialSnapshot: () => pending,
  transition: (snapshot, { type }) => (snapshot === pending && resolved.get(type)) || snapshot,
  getPersistedSnapshot: (snapshot) => commitChart.getPersistedSnapshot(snapshot),
};
