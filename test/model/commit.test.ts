// Paths generated from the commit chart, each brought about for real in a simulated cluster.
import assert from 'node:assert/strict';
import { createTestModel } from '@xstate/test';
import type { AnyActorRef } from 'xstate';
import { commitChart, type Resolution } from '../../src/machines/commit.js';
import { SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

/** A submit that is registered on the leader, and whose entry has reached no other disk. */
function pendingSubmit() {
  const cluster = SimCluster.formed();
  const [leader, ...followers] = cluster.roles();
  const resolutions: Resolution[] = [];
  leader.controller.consensus.lifecycle.actor.system.inspect((event) => {
    const actor = event.actorRef as AnyActorRef;
    const isCommit = event.type === '@xstate.snapshot' && actor.id.startsWith('commit-');
    if (isCommit && event.snapshot.status === 'done') resolutions.push(event.event.type as Resolution);
  });
  const submit = leader.call('submit', { command: ['true'], name: 'probe' });
  const { lastLsn: lsn, term } = leader.status;
  return { cluster, leader, followers, submit, resolutions, lsn, term };
}

type Scene = ReturnType<typeof pendingSubmit>;

const causes: Record<Resolution, (scene: Scene) => void> = {
  ack: () => {},
  // They answer heartbeats, so there is a quorum, but their disks withhold the acknowledgement.
  timeout: ({ followers }) => followers.forEach(({ disk }) => disk.stall()),
  quorumLost: ({ followers }) => followers.forEach((follower) => follower.kill()),
  // The followers get the entry, then lose the leader at their end only, and elect a rival that keeps the entry.
  demotion: ({ cluster, leader, followers, lsn }) => {
    cluster.until('the entry on both followers', () => followers.every(({ status }) => status.lastLsn === lsn));
    electRival({ cluster, leader, followers });
  },
  // The same, before the entry has left: the rival's first append deposes and overwrites at once.
  truncation: electRival,
};

/** The old leader still believes in its quorum, so it ignores the election and first hears the winner's append. */
function electRival({ cluster, leader, followers }: Pick<Scene, 'cluster' | 'leader' | 'followers'>) {
  for (const follower of followers) cluster.network.closeAt(follower.name, leader.name);
  cluster.until('a winner', () => followers.some(({ status }) => status.role === 'leader'));
  // Or that append might also prove the entry committed.
  for (const { disk } of followers) disk.stall();
}

const errorCodes = {
  timeout: 'commit_timeout',
  demotion: 'demoted',
  truncation: 'truncated',
  quorumLost: 'quorum_lost',
};

function checkVisibility({ cluster, lsn, term }: Scene) {
  for (const node of cluster.nodes.filter(({ isUp }) => isUp)) {
    const { committedLsn, appliedLsn } = node.status;
    const hasCommitted =
      committedLsn >= lsn && node.controller.consensus.lifecycle.replica!.store.log.holds({ lsn, term });
    assert.equal(node.jobs().length, hasCommitted && appliedLsn >= lsn ? 1 : 0, `the job's visibility on ${node.name}`);
  }
}

function checkResolved(scene: Scene, outcome: Resolution) {
  const { cluster, leader, followers, submit, resolutions } = scene;
  checkVisibility(scene);
  if (outcome === 'ack') assert.deepEqual(submit.value, { id: leader.jobs()[0]?.id, lsn: scene.lsn });
  else assert.deepEqual([submit.error?.code, submit.error?.outcome], [errorCodes[outcome], 'unknown']);

  // Whatever comes later, such as the entry committing after all, must not resolve it again.
  for (const follower of followers) {
    follower.disk.repair();
    if (!follower.isUp) follower.start();
  }
  cluster.advance(3000);
  cluster.settle();
  checkVisibility(scene);
  assert.equal(leader.jobs().length, outcome === 'truncation' ? 0 : 1);
  assert.deepEqual(resolutions, [outcome]);
  assert.equal(submit.replies.length, 1);
  assert.equal(leader.status.pendingCommits, 0);
}

const stateChecks: Record<string, (scene: Scene, outcome: Resolution) => void> = {
  pending: (scene) => {
    assert.deepEqual([scene.leader.status.pendingCommits, scene.submit.replies, scene.leader.jobs()], [1, [], []]);
  },
  committed: checkResolved,
  failed: checkResolved,
};

suite('the commit chart, against a cluster', (test) => {
  const paths = createTestModel(commitChart).getShortestPaths();
  const covered: Resolution[] = [];

  test('every event has a cause and every state a check', () => {
    assert.deepEqual(Object.keys(causes).sort(), [...commitChart.events].sort());
    assert.deepEqual(Object.keys(stateChecks).sort(), Object.keys(commitChart.states).sort());
  });

  for (const path of paths) {
    test(path.description, async () => {
      const scene = pendingSubmit();
      const bringAbout = (cause: (scene: Scene) => void) => () => {
        cause(scene);
        scene.cluster.reply(scene.submit);
      };
      await path.test({
        events: Object.fromEntries(Object.entries(causes).map(([type, cause]) => [type, bringAbout(cause)])),
        states: { '*': ({ value, output }) => stateChecks[value as string]!(scene, output!) },
      });
      covered.push(...scene.resolutions);
    });
  }

  test('each outcome was covered exactly once', () => {
    assert.deepEqual(covered.sort(), [...commitChart.events].sort());
  });
});
