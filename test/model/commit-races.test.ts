// After each event that resolves a registration, every other arrives late and changes nothing.
import assert from 'node:assert/strict';
import type { AnyActorRef } from 'xstate';
import { commitChart } from '../../src/machines/commit.js';
import { suite } from '../support/suite.js';
import { commitModel } from './charts/commit.js';
import { generatePaths } from './paths.js';
import { Trace } from './trace.js';

const { causes } = commitModel;

suite('races to resolve a commit', (test) => {
  for (const [first] of generatePaths(commitChart, causes)) {
    const others = Object.keys(causes).filter((cause) => cause !== first!.cause);
    for (const [index, second] of others.entries()) {
      test(`${first!.cause} wins, and ${second} and the rest come too late`, () => {
        const trace = new Trace();
        const scene = commitModel.start(trace, []);
        const { rig, replies } = scene;
        let actor: AnyActorRef | undefined;
        rig.controller.consensus.lifecycle.actor.system.inspect(({ actorRef }) => {
          if ((actorRef as AnyActorRef).id === `commit-${scene.lsn}`) actor = actorRef as AnyActorRef;
        });

        causes[first!.cause]!.run!(scene, second);
        // The second comes before the reply has left. Each comes through the engine, and then straight to the actor.
        for (const late of [...others.slice(index), ...others.slice(0, index)]) {
          causes[late]!.run!(scene, undefined);
          actor!.send({ type: causes[late]!.event });
          rig.advance();
          assert.deepEqual(trace.steps, [{ transitions: first!.transitions, state: first!.state }]);
          assert.equal(actor!.getSnapshot().output, causes[first!.cause]!.event);
          assert.deepEqual([replies.length, rig.status.pendingCommits, rig.status.fenced], [1, 0, null]);
          causes[first!.cause]!.effect!(scene);
        }
        assert.equal(rig.controller.state.jobs.size, 1, 'an entry that commits late is still applied, once');
      });
    }
  }
});
