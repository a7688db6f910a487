// One real controller between two scripted peers. It is the last member, so its waits before an election are not zero.
import { Controller } from '../../src/actors/controller.js';
import { defaultSettings, type Settings } from '../../src/actors/settings.js';
import type { JobSpec } from '../../src/protocol/jobs.js';
import type { LogEntry } from '../../src/protocol/log-entry.js';
import type { Result } from '../../src/protocol/result.js';
import { wireVersions } from '../../src/protocol/version.js';
import type { FromWorker, ToWorker } from '../../src/protocol/worker-messages.js';
import { firstEntry, type Founding } from '../../src/raft/membership.js';
import { applyCommittedEntry, type Applied } from '../../src/state/apply.js';
import { StateView } from '../../src/state/snapshot.js';
import { State } from '../../src/state/state.js';
import { createDirectory } from '../../src/wal/directory.js';
import { blankMetadata, type Metadata } from '../../src/wal/record.js';
import { SimDisk } from '../sim/disk.js';
import { SimProcess } from '../sim/time.js';
import { ScriptedPeer, subject } from './scripted-peer.js';
import { addressOf, instant, Line, Stage } from './stage.js';
import type { Trace } from './trace.js';

const peers = ['c1', 'c2', subject].map((name) => ({ name, address: addressOf(name) }));
const founding: Founding = {
  id: 'model',
  founders: peers.map((peer) => ({ ...peer, incarnation: peer.name, voter: true })),
};

export const noop = (lsn: number, term: number): LogEntry => ({ lsn, term, kind: 'noop', payload: '{}' });

function stateAt(lsn: number) {
  const state = new State();
  while (state.appliedLsn < lsn) applyCommittedEntry(state, noop(state.appliedLsn + 1, 0));
  return state;
}

export class Rig extends Stage {
  readonly disk = new SimDisk(this.time, this.random.fork());
  readonly c1 = new ScriptedPeer(this, 'c1');
  readonly c2 = new ScriptedPeer(this, 'c2');
  controller!: Controller;
  private readonly process = new SimProcess(subject, this.time);
  private submits = 0;

  /** Makes the data directory of a founder or, with null, of a controller that has no cluster yet. */
  constructor(metadata: Partial<Metadata> | null = {}) {
    super();
    this.disk.latencyMs = instant;
    const first = {
      header: { ...blankMetadata, ...metadata, from: 1 },
      entries: metadata ? [firstEntry(founding)] : [],
    };
    createDirectory(this.disk.portFor(this.process), { name: subject, incarnation: subject }, () => {}, first);
    this.advance();
  }

  /** Starts the controller, with `trace` following the actor of that id from its first step. */
  boot(trace: Trace, id: string, settings: Partial<Settings> = {}) {
    const { process, network, logger } = this;
    this.controller = new Controller(
      {
        ...defaultSettings,
        name: subject,
        address: addressOf(subject),
        vcpus: 1,
        secret: 'secret',
        peers,
        ...settings,
      },
      {
        clock: process.clock,
        random: this.random.fork(),
        disk: this.disk.portFor(process),
        network: network.portFor(process),
        logger,
      },
    );
    const { lifecycle } = this.controller.consensus;
    network.serve(addressOf(subject), process, (channel, connection) =>
      channel === 'peer' ? this.controller.consensus.acceptPeer(connection) : this.controller.acceptWorker(connection),
    );
    trace.follow(lifecycle.actor.system, id);
    lifecycle.actor.start();
    return this;
  }

  get status() {
    return this.controller.status();
  }

  get replica() {
    return this.controller.consensus.lifecycle.replica!;
  }

  get term() {
    return this.replica.store.term;
  }

  get last() {
    return this.replica.store.log.last;
  }

  /** A peer tells a controller with an empty log that it is a founder. */
  announceCluster() {
    this.c1.cluster = founding;
    this.c1.greet();
  }

  /** Wins an election with c2's vote. From then on c2 acknowledges whatever it is sent. */
  lead() {
    this.c2.acknowledges = true;
    for (const ballot of ['preVote', 'vote']) {
      const { term } = this.until(ballot, () => this.c2.all('voteRequest').find((asked) => asked.ballot === ballot));
      this.c2.answer({ type: 'voteGranted', term, preVote: ballot === 'preVote' });
    }
    this.until('leadership', () => this.controller.consensus.isLeading());
    this.advance();
    return this;
  }

  acknowledge(peer: ScriptedPeer, lsn = this.last.lsn) {
    peer.answer({ type: 'appended', term: this.term, lsn });
  }

  /** Returns the list that the replies will be put in. */
  submit(spec: JobSpec = {}) {
    const replies: Result<Applied>[] = [];
    this.controller.propose(
      { type: 'jobSubmit', spec: { command: ['true'], ...spec }, owner: 'admin', key: `key-${this.submits++}` },
      (result) => replies.push(result),
    );
    return replies;
  }

  /** Gives the disk something to do that changes nothing. */
  rewriteVote() {
    this.replica.store.saveVote(this.replica.store.vote);
  }

  /** c1, as leader of term 1, sends that many entries and says that they have committed. */
  replicate(count: number) {
    const previous = this.last;
    const entries = Array.from({ length: count }, (_, index) => noop(previous.lsn + 1 + index, 1));
    this.c1.ask({ type: 'append', term: 1, previous, entries, committedLsn: previous.lsn + count });
  }

  /** c1, as leader of a new term, sends the state that no-ops up to `lsn` make. */
  sendSnapshot(lsn: number) {
    const [view, term] = [new StateView(stateAt(lsn)), this.term + 1];
    const header = { lsn, term: lsn > 1 ? 1 : 0, membership: firstEntry(founding).payload, witness: view.witness };
    this.c1.ask({ type: 'snapshotBegin', term, header });
    for (let chunk; (chunk = view.next()) !== undefined;) this.c1.ask({ type: 'snapshotChunk', term, chunk });
    this.c1.ask({ type: 'snapshotEnd', term });
  }

  /** A worker named w1 connects and says hello. */
  greetAsWorker(incarnation = 'first') {
    const line = new Line<ToWorker, FromWorker>(this.dial('w1', subject, 'worker'));
    const hello = { versions: wireVersions, name: 'w1', incarnation, clusterId: null, capacity: { cpus: 4 } };
    line.say({ type: 'hello', ...hello, startedAt: 0, attempts: [] });
    return line;
  }

  /** What a call is answered at once: 'ok', the code of a refusal, or nothing. */
  answerTo(call: (reply: (result: Result<unknown>) => void) => void) {
    let answer: string | undefined;
    call((result) => (answer = result.ok ? 'ok' : result.error.code));
    return answer;
  }
}
