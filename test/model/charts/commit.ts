// Through the commit engine's entry points. commit.test.ts brings the same events about in a whole cluster.
import assert from 'node:assert/strict';
import { commitChart } from '../../../src/machines/commit.js';
import { modelTest, type Model } from '../harness.js';
import { Rig } from '../rig.js';
import { settleMs } from '../stage.js';
import type { Trace } from '../trace.js';

function start(trace: Trace) {
  // After the founding and the leader's no-op.
  const lsn = 3;
  const rig = new Rig().boot(trace, `commit-${lsn}`).lead();
  rig.c2.acknowledges = false;
  const replies = rig.submit();
  rig.advance();
  return { rig, time: rig.time, replies, lsn };
}

type Scene = ReturnType<typeof start>;

const answered =
  (expected: string) =>
  ({ replies }: Scene) =>
    assert.deepEqual(
      replies.map((reply) => (reply.ok ? 'ok' : reply.error.code)),
      [expected],
    );
const holding =
  (registrations: number, jobs: number) =>
  ({ rig, replies }: Scene) =>
    assert.deepEqual(
      [rig.status.pendingCommits, replies.length, rig.controller.state.jobs.size],
      [registrations, 1 - registrations, jobs],
    );

export const commitModel: Model<Scene> = {
  chart: commitChart,
  start,
  settleMs,
  causes: {
    'a majority': {
      event: 'ack',
      run: ({ rig, lsn }) => rig.replica.commits.evaluate([lsn, lsn, 0]),
      effect: answered('ok'),
    },
    'the deadline': {
      event: 'timeout',
      run: ({ rig }) => rig.advance(rig.replica.scope.settings.commitTimeoutMs + 1),
      effect: answered('commit_timeout'),
    },
    'a demotion': {
      event: 'demotion',
      run: ({ rig }) => rig.replica.commits.resolveAll('demotion'),
      effect: answered('demoted'),
    },
    'a truncation': {
      event: 'truncation',
      run: ({ rig, lsn }) => rig.replica.commits.truncatedFrom(lsn),
      effect: answered('truncated'),
    },
    'a lost quorum': {
      event: 'quorumLost',
      run: ({ rig }) => rig.replica.commits.resolveAll('quorumLost'),
      effect: answered('quorum_lost'),
    },
  },
  checks: { pending: holding(1, 0), committed: holding(0, 1), failed: holding(0, 0) },
};

export default modelTest(commitModel);
