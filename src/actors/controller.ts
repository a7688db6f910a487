import type { Cancel } from '../ports/clock.js';
import type { Connection } from '../ports/network.js';
import type { InspectionPage } from '../protocol/inspection.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import type { OutputChunk, OutputRequest } from '../protocol/output.js';
import { refuse, succeed, type Refusal, type Reply } from '../protocol/result.js';
import type { Status } from '../protocol/status.js';
import type { Telemetry } from '../protocol/telemetry.js';
import type { Applied } from '../state/apply.js';
import type { Command } from '../state/entries.js';
import type { State } from '../state/state.js';
import { noObstacles, type Obstacles } from '../state/waiting.js';
import type { Controller, Ports } from './contract.js';
import { tellWorker } from './dispatch/worker-line.js';
import type { EventFeed } from './event-feed.js';
import { Inspection } from './inspection.js';
import type { Leadership } from './leader/leadership.js';
import { Lifecycle } from './lifecycle/lifecycle.js';
import type { AppliedListener } from './replica.js';
import type { PeerAddress, Settings } from './settings.js';
import { statusOf, telemetryOf } from './status.js';

const noLeader = refuse('no_leader', 'no leader is known: an election is under way, or no majority can be reached');
const notLeader = refuse('no_leader', 'this controller does not lead');
const recovering = refuse('not_ready', 'this controller is starting or stopping');

/** Throws if the directory is not this controller's. Whatever goes wrong after that fences it instead. */
export function startController(settings: Settings, ports: Ports): RunningController {
  const lifecycle = new Lifecycle(settings, ports);
  lifecycle.actor.start();
  return new RunningController(lifecycle);
}

/** Routes each call to whichever part is there to take it now. */
export class RunningController implements Controller {
  private readonly inspection: Inspection;

  constructor(readonly lifecycle: Lifecycle) {
    this.inspection = new Inspection(lifecycle);
  }

  get state(): State {
    return (this.lifecycle.replica ?? this.lifecycle.remnant).state;
  }

  get events(): EventFeed {
    return this.lifecycle.events;
  }

  get obstacles(): Obstacles {
    return this.leadership?.dispatch?.obstacles ?? noObstacles;
  }

  private get leadership(): Leadership | undefined {
    return this.lifecycle.replica?.role?.leadership;
  }

  status(): Status {
    return statusOf(this.lifecycle);
  }

  telemetry(): Telemetry {
    return telemetryOf(this.lifecycle);
  }

  inspect(cursor: string | undefined): InspectionPage {
    return this.inspection.read(cursor);
  }

  leaderAddress(): string | undefined {
    return this.lifecycle.replica?.role?.leader?.address;
  }

  isLeading(): boolean {
    return this.leadership?.dispatch !== undefined;
  }

  isCurrent(): boolean {
    const { replica } = this.lifecycle;
    return this.isLeading() || (replica?.isTrusted === true && replica.role?.hasCaughtUp === true);
  }

  announceCommits(): void {
    this.leadership?.broadcastHeartbeat();
  }

  hearsWorker(name: string): boolean | undefined {
    return this.leadership?.dispatch?.hears(name);
  }

  whenWritable(reply: Reply): void {
    this.asLeader(reply, (leadership) => leadership.admission.enter(reply));
  }

  propose(command: Command, reply: Reply<Applied>): void {
    const counted: Reply<Applied> = (result) => {
      if (!result.ok && result.error.outcome === 'rejected') this.lifecycle.meters.refused(result.error.code);
      reply(result);
    };
    this.asLeader(counted, (leadership) => leadership.propose(command, counted));
  }

  whenReadable(stale: boolean, reply: Reply): void {
    if (!stale) this.asLeader(reply, (leadership) => leadership.read(reply));
    else reply(this.lifecycle.replica?.isTrusted ? succeed(undefined) : (this.fenceRefusal() ?? recovering));
  }

  onApplied(listener: AppliedListener): Cancel {
    return this.lifecycle.onApplied(listener);
  }

  readOutput(worker: string, request: OutputRequest, reply: Reply<OutputChunk>): void {
    this.asLeader(reply, ({ dispatch }) => (dispatch ? dispatch.readOutput(worker, request, reply) : reply(noLeader)));
  }

  addMember(newcomer: PeerAddress, key: string, reply: Reply): void {
    this.asLeader(reply, ({ membership }) => membership.add(newcomer, key, reply));
  }

  removeMember(name: string, key: string, reply: Reply): void {
    this.asLeader(reply, ({ membership }) => membership.remove(name, key, reply));
  }

  upgrade(reply: Reply<number>): void {
    this.asLeader(reply, ({ membership }) => membership.upgrade(reply));
  }

  transferLeadership(name: string | undefined, reply: Reply<string>): void {
    this.whenWritable((admitted) =>
      admitted.ok ? this.lifecycle.replica?.role?.handover.begin(name, reply) : reply(admitted),
    );
  }

  readBackup(request: InputOf<'readBackup'>, reply: Reply<OutputOf<'readBackup'>>): void {
    this.asLeader(reply, ({ backups }) => reply(backups.read(request)));
  }

  acceptPeer(connection: Connection): void {
    const { replica, offer, scope } = this.lifecycle;
    const host = replica?.role ? replica.peers : offer;
    if (host) host.accept(scope.lendConnection(connection));
    else connection.close('the controller is not ready');
  }

  acceptWorker(connection: Connection): void {
    const dispatch = this.leadership?.dispatch;
    if (dispatch) return dispatch.acceptWorker(this.lifecycle.scope.lendConnection(connection));
    tellWorker(connection, { type: 'redirect', leader: this.leaderAddress() ?? null });
    connection.close('this controller does not lead');
  }

  stop(done: () => void): void {
    const { actor } = this.lifecycle;
    this.inspection.detach();
    actor.subscribe({ complete: done, error: done });
    actor.send({ type: 'stop' });
  }

  private asLeader(refuseWith: (refusal: Refusal) => void, act: (leadership: Leadership) => void): void {
    const { leadership } = this;
    if (leadership) act(leadership);
    else refuseWith(this.fenceRefusal() ?? (this.leaderAddress() === undefined ? noLeader : notLeader));
  }

  private fenceRefusal(): Refusal | undefined {
    const { fence, settings } = this.lifecycle;
    return fence === null ? undefined : refuse('fenced', `${settings.name} is fenced: ${fence}`);
  }
}
