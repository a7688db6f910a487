// The worker's real link, between scripted controllers.
import assert from 'node:assert/strict';
import { workerLinkChart } from '../../../src/machines/worker-link.js';
import { wireVersions } from '../../../src/protocol/version.js';
import type { FromWorker, ToWorker } from '../../../src/protocol/worker-messages.js';
import { LeaderLink } from '../../../src/worker/core/link.js';
import { Memory, type DurableRecord } from '../../../src/worker/core/record.js';
import type { Runner } from '../../../src/worker/core/runner.js';
import { SimProcess } from '../../sim/time.js';
import { modelTest } from '../harness.js';
import { addressOf, Line, settleMs, Stage } from '../stage.js';
import type { Trace } from '../trace.js';

const hello = { versions: wireVersions, name: 'w1', incarnation: 'i', clusterId: null, capacity: { cpus: 1 } };

class Scene extends Stage {
  readonly dialled: string[] = [];
  line!: Line<FromWorker, ToWorker>;
  hasJoined = false;

  constructor(trace: Trace) {
    super();
    const { network, time, logger } = this;
    for (const name of ['c1', 'c2', 'c3']) {
      network.serve(addressOf(name), new SimProcess(name, time), (_channel, connection) => {
        this.dialled.push(name);
        this.line = new Line(connection);
      });
    }
    const [process, memory] = [new SimProcess('w1', time), new Memory('i')];
    const record: DurableRecord = {
      memory,
      append: (change) => memory.apply(change),
      sync: (done) => done(null),
      syncNow: () => {},
    };
    const link = new LeaderLink(
      ['c1', 'c2'].map(addressOf),
      // A link runs no jobs.
      { clock: process.clock, network: network.portFor(process), logger, record, runner: {} as Runner },
      {
        hello: () => ({ type: 'hello', ...hello, startedAt: 0, attempts: [] }),
        onJoin: () => (this.hasJoined = true),
        onLeave: () => (this.hasJoined = false),
        onOrder: () => {},
      },
    );
    const { system, id } = link['actor'];
    trace.follow(system, id);
    this.advance();
  }
}

const shows = (isOpen: boolean, hasJoined: boolean) => (scene: Scene) =>
  assert.deepEqual([scene.line.has('hello'), scene.line.isOpen, scene.hasJoined], [true, isOpen, hasJoined]);
const went = (to: string) => (scene: Scene) => assert.deepEqual(scene.dialled, ['c1', to]);

export default modelTest<Scene>({
  chart: workerLinkChart,
  settleMs,
  start: (trace) => new Scene(trace),
  causes: {
    'a leader welcomes it': {
      event: 'welcomed',
      run: ({ line }) => line.say({ type: 'welcome', clusterId: 'model', term: 1, heartbeatMs: 500 }),
    },
    'it is redirected': {
      event: 'redirected',
      run: ({ line }) => line.say({ type: 'redirect', leader: addressOf('c3') }),
      effect: went('c3'),
    },
    'it is refused': {
      event: 'refused',
      run: ({ line }) => line.say({ type: 'refused', reason: 'the name is taken' }),
      effect: (scene) => scene.assertLogged(/the name is taken/),
    },
    'the socket closes': { event: 'closed', run: ({ line }) => line.close() },
    'nobody answers': { event: 'after helloTimeout', effect: (scene) => scene.assertLogged(/no answer in/) },
    'the backoff passes': { event: 'after backoff', effect: went('c2') },
    'the pause passes': { event: 'after refusalPause', effect: went('c2') },
  },
  checks: {
    greeting: shows(true, false),
    active: shows(true, true),
    backoff: shows(false, false),
    refused: shows(false, false),
  },
});
