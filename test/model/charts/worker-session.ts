import assert from 'node:assert/strict';
import { workerSessionChart } from '../../../src/machines/worker-session.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';
import { settleMs } from '../stage.js';

type WorkerLine = ReturnType<Rig['greetAsWorker']>;

class Scene extends Rig {
  line!: WorkerLine;
  other!: WorkerLine;

  /** The join stays uncommitted until the test says otherwise. */
  join(incarnation?: string) {
    this.c2.acknowledges = false;
    this.other = this.line;
    this.line = this.greetAsWorker(incarnation);
  }

  commitJoin() {
    this.c2.acknowledges = true;
    this.acknowledge(this.c2);
  }
}

const shows = (expected: { isOpen: boolean; isHeard: boolean; isLost?: boolean }) => (rig: Scene) => {
  const { line, controller } = rig;
  assert.deepEqual([line.isOpen, controller.hearsWorker('w1')], [expected.isOpen, expected.isHeard]);
  if (line.isOpen) assert.equal(line.has('welcome'), expected.isHeard);
  if ('isLost' in expected) assert.equal(controller.state.workers.get('w1')!.lostAt !== null, expected.isLost);
};

export default modelTest<Scene>({
  chart: workerSessionChart,
  settleMs,
  start(trace) {
    const rig = new Scene().boot(trace, 'worker w1', { workerGraceMs: 4000 }).lead();
    rig.line = rig.greetAsWorker();
    rig.advance();
    rig.line.close();
    rig.advance();
    trace.clear();
    return rig;
  },
  causes: {
    'the worker says hello': { event: 'hello', run: (rig) => rig.join(), effect: ({ other }) => assert(!other.isOpen) },
    'another claims its name': {
      event: 'hello',
      holds: ['isNameInUse'],
      from: ['silent', 'joining', 'active'],
      run: (rig) => (rig.other = rig.greetAsWorker('second')),
      effect: ({ other }) => assert(other.has('refused') && !other.isOpen),
    },
    'another takes the free name': { event: 'hello', from: ['lost'], run: (rig) => rig.join('second') },
    'the join commits': { event: 'joinApplied', run: (rig) => rig.commitJoin() },
    'the socket closes': { event: 'closed', run: ({ line }) => line.close() },
    'a heartbeat is due': { event: 'tick', effect: ({ line }) => assert(line.has('heartbeat')) },
    'the worker says nothing': { event: 'tick', holds: ['isQuiet'] },
    'the grace runs out': { event: 'tick', holds: ['isGraceOver'] },
  },
  checks: {
    silent: shows({ isOpen: false, isHeard: false, isLost: false }),
    joining: shows({ isOpen: true, isHeard: false }),
    active: shows({ isOpen: true, isHeard: true, isLost: false }),
    lost: shows({ isOpen: false, isHeard: false, isLost: true }),
  },
});
