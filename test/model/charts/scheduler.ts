import assert from 'node:assert/strict';
import { schedulerChart } from '../../../src/machines/scheduler.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';

class Scene extends Rig {
  line!: ReturnType<Rig['greetAsWorker']>;
  cpus = 1;

  get uncommitted() {
    return this.status.lastLsn - this.status.committedLsn;
  }
}

const hasProposedNothing = (rig: Scene) => assert.equal(rig.uncommitted, 0);

export default modelTest<Scene>({
  chart: schedulerChart,
  start(trace, plan) {
    // With no time to a slice, a pass pauses after each step.
    const rig = new Scene().boot(trace, 'scheduler', { sliceMs: 0 }).lead();
    rig.line = rig.greetAsWorker();
    rig.advance();
    // No worker is this large, and finding that out takes a step.
    if (!plan.includes('the job fits')) rig.cpus = 5;
    trace.clear();
    return rig;
  },
  causes: {
    'a job is submitted': {
      event: 'changed',
      from: ['idle'],
      run(rig) {
        rig.c2.acknowledges = false;
        rig.submit({ cpus: rig.cpus });
        rig.acknowledge(rig.c2);
        rig.controller.state.index.shapes.mayUnpark = true;
      },
      effect: ({ controller }) => assert.equal(controller.state.jobs.size, 1),
    },
    'its turn comes': { event: 'turn' },
    'something changes during the pass': {
      event: 'changed',
      from: ['current'],
      run: (rig) => rig.controller.consensus.lifecycle.observer.onPublished([]),
    },
    'nothing can start': { event: 'planned' },
    'the job fits': { event: 'planned', holds: ['hasAssignments'] },
    'the plan commits': {
      event: 'planApplied',
      run: (rig) => rig.acknowledge(rig.c2),
      effect: (rig) => rig.until('a launch', () => rig.line.has('launch')),
    },
  },
  checks: {
    idle: hasProposedNothing,
    due: hasProposedNothing,
    current: hasProposedNothing,
    outdated: hasProposedNothing,
    committing(rig) {
      rig.advance();
      assert.deepEqual([rig.uncommitted, rig.line.has('launch')], [1, false]);
    },
  },
});
