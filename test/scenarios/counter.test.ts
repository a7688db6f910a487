// Consensus on its own: it replicates a counter, and nothing of jobs is loaded for that.
import assert from 'node:assert/strict';
import { Consensus } from '../../src/actors/consensus/consensus.js';
import type { ConsensusSettings, StateMachine } from '../../src/actors/consensus/contract.js';
import type { Term } from '../../src/actors/consensus/replica.js';
import type { Result } from '../../src/protocol/result.js';
import { SimDisk } from '../sim/disk.js';
import { SimNetwork } from '../sim/network.js';
import { SimRandom } from '../sim/random.js';
import { SimProcess, SimTime } from '../sim/time.js';
import { suite } from '../support/suite.js';

interface Counter {
  appliedLsn: number;
  level: number;
  total: number;
}

interface Sum {
  lsn: number;
  total: number;
}

const digest = ({ appliedLsn, total }: Counter) => ({ lsn: appliedLsn, counts: {}, digest: `1:${total}` });

const counter: StateMachine<Counter, Sum> = {
  apply(state, { lsn, kind, payload }) {
    const { add = 0, level = state.level } = kind === 'data' ? JSON.parse(payload) : {};
    Object.assign(state, { appliedLsn: lsn, level, total: state.total + add });
    return { lsn, total: state.total };
  },
  *decode(payload) {
    yield;
    return JSON.parse(payload);
  },
  digest,
  snapshot(state) {
    const [witness, chunks] = [digest(state), [JSON.stringify(state)]];
    return { witness, next: () => chunks.pop(), recomputed: () => witness };
  },
  restore() {
    let saved = { level: 1, total: 0 };
    return { add: (chunk) => (saved = JSON.parse(chunk)), finish: (appliedLsn) => ({ ...saved, appliedLsn }) };
  },
  upgrade: (level) => JSON.stringify({ level }),
};

const peers = ['a', 'b', 'c'].map((name) => ({ name, address: `${name}:1` }));
const settings: Omit<ConsensusSettings, 'name' | 'address'> = {
  peers,
  join: null,
  vcpus: 1,
  commitTimeoutMs: 500,
  heartbeatMs: 100,
  electionTimeoutMs: 600,
  diskStallMs: 5000,
  factBacklogWarnMs: 5000,
  snapshotEvery: 10,
  maxStateBytes: 1024,
  knownLevel: 2,
};

function counters() {
  const [time, random] = [new SimTime(), new SimRandom(1)];
  const network = new SimNetwork(time, random.fork());
  const sent = new Set<string>();
  network.onSend = (_from, _to, _channel, text) => void sent.add(JSON.parse(text.split('\n')[0]!).type);
  const logger = { info() {}, warn() {}, error: (_: object, message: string) => assert.fail(message) };

  const members = peers.map((self) => {
    const disk = new SimDisk(time, random.fork());
    const member = {
      process: undefined! as SimProcess,
      consensus: undefined! as Consensus<Counter, Sum>,
      state: undefined as Counter | undefined,
      term: undefined as Term<Counter> | undefined,
      start() {
        const process = (member.process = new SimProcess(self.name, time));
        const ports = {
          clock: process.clock,
          random: random.fork(),
          disk: disk.portFor(process),
          network: network.portFor(process),
          logger,
        };
        member.consensus = new Consensus({ ...settings, ...self }, ports, counter, {
          onState: (state) => (member.state = state),
          onApplied() {},
          onPublished() {},
          onLeading(term) {
            member.term = term;
            return () => (member.term = undefined);
          },
        });
        member.consensus.start();
        network.serve(self.address, process, (_channel, connection) => member.consensus.acceptPeer(connection));
      },
      powerOff() {
        member.process.isAlive = false;
        member.state = member.term = undefined;
        network.release(member.process, true);
        disk.losePower();
      },
    };
    member.start();
    return member;
  });

  function until<Value>(probe: () => Value) {
    for (const limit = time.now + 30_000; !probe();) assert(time.step(limit), `never true: ${probe}`);
    return probe()!;
  }
  const leader = () => until(() => members.find(({ term, consensus }) => term && consensus.status().ready));
  function add(amount: number) {
    let result: Result<Sum> | undefined;
    leader().consensus.propose(
      () => JSON.stringify({ add: amount }),
      (answer) => (result = answer),
    );
    const answer = until(() => result);
    return answer.ok ? answer.value.total : answer.error.code;
  }
  const allReach = (total: number) => until(() => members.every(({ state }) => state?.total === total));
  return { members, sent, leader, add, allReach };
}

suite('consensus, with a counter for its state machine', (test) => {
  test('a command is answered with what apply gave, and every member applies commands and facts', () => {
    const { leader, add, allReach } = counters();
    assert.deepEqual([add(2), add(3)], [2, 5]);
    leader().term!.retain(JSON.stringify({ add: 10 }));
    allReach(15);
  });

  test('the count outlives its leader, which catches up from a snapshot', () => {
    const { sent, leader, add, allReach } = counters();
    add(100);
    const first = leader();
    first.powerOff();
    for (let count = 1; count <= 50; count++) assert.equal(add(1), 100 + count);
    first.start();
    allReach(150);
    assert(sent.has('snapshotEnd'));
  });

  test('the count outlives a power cut of all', () => {
    const { members, add } = counters();
    for (let count = 0; count < 25; count++) add(2);
    for (const member of members) member.powerOff();
    for (const member of members) member.start();
    assert.equal(add(1), 51);
  });
});
