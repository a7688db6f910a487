import assert from 'node:assert/strict';
import { schedulerChart } from '../../../src/machines/scheduler.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';

class Scene extends Rig {
  line!: ReturnType<Rig['greetAsWorker']>;

  get uncommitted() {
    return this.status.lastLsn - this.status.committedLsn;
  }
}

export default modelTest<Scene>({
  chart: schedulerChart,
  start(trace) {
    const rig = new Scene().boot(trace, 'scheduler').lead();
    rig.line = rig.greetAsWorker();
    rig.advance();
    trace.clear();
    return rig;
  },
  causes: {
    'a job is submitted': {
      event: 'changed',
      run(rig, next) {
        rig.c2.acknowledges = false;
        rig.submit({ hold: next === 'nothing can start' });
        rig.acknowledge(rig.c2);
      },
      effect: ({ controller }) => assert.equal(controller.state.jobs.size, 1),
    },
    'nothing can start': { event: 'planned', holds: ['isEmptyPlan'] },
    'the job fits': { event: 'planned' },
    'the plan commits': {
      event: 'planApplied',
      run: (rig) => rig.acknowledge(rig.c2),
      effect: (rig) => rig.until('a launch', () => rig.line.has('launch')),
    },
  },
  checks: {
    idle: (rig) => assert.equal(rig.uncommitted, 0),
    planning: 'transient',
    committing(rig) {
      rig.advance();
      assert.deepEqual([rig.uncommitted, rig.line.has('launch')], [1, false]);
    },
  },
});
