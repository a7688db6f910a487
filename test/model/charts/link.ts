import assert from 'node:assert/strict';
import { linkChart } from '../../../src/machines/link.js';
import { modelTest } from '../harness.js';
import { Rig } from '../rig.js';
import { addressOf, settleMs } from '../stage.js';

const address = addressOf('c1');

const shows = (isConnected: boolean, isUsable: boolean) => (rig: Rig) => {
  const peer = rig.replica.peers.answering({ name: 'c1', address });
  assert.deepEqual([rig.c1.link !== undefined, peer !== undefined], [isConnected, isUsable]);
};
const redialled = ({ c1 }: Rig) => assert.equal(c1.timesDialled, 2);

export default modelTest<Rig>({
  chart: linkChart,
  settleMs,
  start(trace) {
    const rig = new Rig();
    rig.c1.greets = false;
    rig.boot(trace, `link ${address}`).advance();
    return rig;
  },
  causes: {
    'the peer says hello': { event: 'greeted', run: ({ c1 }) => c1.greet() },
    'the peer hangs up': { event: 'closed', run: ({ c1 }) => c1.hangUp() },
    'the peer says nothing': { event: 'after handshakeTimeout' },
    'the peer dials us': { event: 'peerDialledUs', run: ({ c1 }) => c1.dial(), effect: redialled },
    'the backoff passes': { event: 'after backoff', effect: redialled },
  },
  checks: { connecting: shows(true, false), open: shows(true, true), backoff: shows(false, false) },
});
