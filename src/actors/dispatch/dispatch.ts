import { z } from 'zod';
import type { Cancel } from '../../ports/clock.js';
import type { Connection } from '../../ports/network.js';
import { messageOf } from '../../protocol/errors.js';
import { describeProblem, greetingSchema } from '../../protocol/fields.js';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk, OutputRequest } from '../../protocol/output.js';
import { type Refusal, refuse, type Reply } from '../../protocol/result.js';
import type { StepAnswer, StepCall } from '../../protocol/steps.js';
import { agreeVersion, describeVersionGap } from '../../protocol/version.js';
import {
  type AttemptKey,
  type FromWorker,
  fromWorkerSchema,
  type WorkerHello,
} from '../../protocol/worker-messages.js';
import type { Applied } from '../../state/apply.js';
import type { Command } from '../../state/entries.js';
import type { Obstacles } from '../../state/waiting.js';
import { Supervisor } from '../supervision/supervisor.js';
import type { DispatchContext } from './context.js';
import { FailedLaunches } from './failed-launches.js';
import { LaunchWindow } from './orders.js';
import { Retention } from './retention.js';
import { Scheduler } from './scheduler.js';
import { Slices } from './slices.js';
import { Space } from './space.js';
import { Upkeep } from './upkeep.js';
import type { WorkerAffairs, WorkerChannel } from './worker-channel.js';
import { refuseWorker, workerHeartbeatMs, WorkerSession } from './worker-session.js';

const helloTimeoutMs = 5000;
/** The limit on one message from a worker. It is above the longest valid hello or report. */
const maxMessageCharacters = 4 * 1024 * 1024;
/** The limit on one worker's unprocessed messages. It leaves room for an answer to every open read of output. */
const maxWaitingCharacters = 32 * 1024 * 1024;
const messageOverheadCharacters = 1024;
const noLongerLeads = 'this controller no longer leads';

/** What a ready leader does about jobs: a scheduler, and a session for each worker. All of it runs in slices. */
export class Dispatch {
  readonly space: Space;
  readonly obstacles: Obstacles;
  private readonly supervisor: Supervisor;
  private readonly affairs: WorkerAffairs;
  private readonly scheduler: Scheduler;
  private readonly failedLaunches: FailedLaunches;
  private readonly retention: Retention;
  private readonly upkeep: Upkeep;
  private readonly sessions = new Map<string, WorkerSession>();
  private readonly faults = new Map<string, string>();
  /** Connections that have not said hello yet, and how to stop waiting for it. */
  private readonly strangers = new Map<Connection, Cancel>();
  private level: number;
  private cancelTick: Cancel | undefined;
  private isTicking = false;

  constructor(private readonly context: DispatchContext) {
    const { faults } = this;
    const space = (this.space = new Space(context));
    this.level = context.state.level;
    this.supervisor = new Supervisor(context.term.parent, 'dispatch');
    this.failedLaunches = new FailedLaunches(context, {
      faults,
      check: (worker, launch, reply) => {
        const channel = this.channelTo(worker);
        if (channel) channel.check(launch, reply);
        else reply(refuse('worker_unreachable', `the worker ${worker} is not connected`));
      },
      onChange: () => this.scheduler.wake(),
    });
    this.obstacles = {
      faults,
      unableToLaunch: (job) => this.failedLaunches.unableToLaunch(job),
      lackOfSpace: (job) => space.lackOfSpace(job),
      expectedStart: (id) => this.scheduler.expectedStarts.get(id),
    };
    const succeeding = new Map<string, readonly AttemptKey[]>();
    this.affairs = {
      noteSucceeding: (worker, attempts) => {
        if (attempts.length === 0) return void succeeding.delete(worker);
        succeeding.set(worker, attempts);
        this.scheduler.wake();
      },
      window: new LaunchWindow(),
      noteFault: (worker, fault) => this.noteFault(worker, fault),
      judge: (worker, failure, decide) => this.failedLaunches.judge(worker, failure, decide),
    };
    const availableWorkers = (): Iterable<string> => this.availableWorkers();
    this.scheduler = new Scheduler(context, this.supervisor, {
      ...this.obstacles,
      space,
      availableWorkers,
      succeeding,
    });
    this.upkeep = new Upkeep(context);
    this.retention = new Retention(context, space);
    for (const name of context.state.index.workers.keys()) this.startGrace(name);
    this.scheduleTick();
  }

  hears(worker: string): boolean {
    return this.channelTo(worker) !== undefined;
  }

  /** The payload of a command that is to be appended at `lsn`, unless the level or the lack of space forbids it. */
  admit(command: Command, lsn: number): string | Refusal {
    const payload = this.context.encode(command);
    return (typeof payload === 'string' && this.space.admit(command, payload, lsn)) || payload;
  }

  acceptWorker(accepted: Connection): void {
    const connection = this.context.term.scope.lendConnection(accepted);
    let session: WorkerSession | undefined;
    let [waitingCharacters, isClosed] = [0, false];
    const closed = (): void => {
      isClosed = true;
      this.forgetStranger(connection);
      this.context.slices.add(() => session?.closed(connection));
    };
    const drop = (reason: string): void => {
      refuseWorker(connection, reason);
      closed();
    };
    const receive = (text: string): void => {
      const message = decode(text);
      if (typeof message === 'string') return drop(message);
      if (session) return session.receive(connection, message);
      if (message.type !== 'hello') return drop('a worker must begin with hello');
      const objection = this.objectionTo(message);
      if (objection !== undefined) return drop(objection);
      this.forgetStranger(connection);
      session = this.sessionOf(message.name);
      session.hello(message, connection);
    };
    if (this.strangers.size >= limits.workers) return connection.close('too many workers are connecting');
    this.strangers.set(
      connection,
      this.context.clock.after(helloTimeoutMs, () => drop('it did not say hello')),
    );
    connection.listen({
      onBytes: () => session?.heard(connection),
      onMessage: (text) => {
        const characters = text.length + messageOverheadCharacters;
        session?.heard(connection);
        waitingCharacters += characters;
        if (waitingCharacters > maxWaitingCharacters) return drop('it sends faster than the leader can read');
        this.context.slices.add(() => {
          waitingCharacters -= characters;
          if (!isClosed) receive(text);
        });
      },
      onClose: closed,
    });
  }

  readOutput(worker: string, request: OutputRequest, reply: Reply<OutputChunk>): void {
    const channel = this.channelTo(worker);
    if (channel) channel.readOutput(request, reply);
    else reply(refuse('worker_unreachable', `the worker ${worker}, which has the output, is not connected`));
  }

  callStep(worker: string, key: AttemptKey, call: StepCall, reply: Reply<StepAnswer | undefined>): void {
    const channel = this.channelTo(worker);
    if (channel) channel.callStep(key, call, reply);
    else reply(refuse('worker_unreachable', `the worker ${worker} is not connected`));
  }

  /** Ends the sessions in slices: thousands take a while, and this controller must stay free to join the election. */
  stop(): void {
    const { term, settings } = this.context;
    this.cancelTick?.();
    this.context.slices.stop();
    this.scheduler.stop();
    const ending = new Slices(term.scope.lasting.clock, settings.sliceMs);
    for (const session of this.sessions.values()) ending.add(() => session.stop());
    for (const connection of this.strangers.keys()) {
      this.forgetStranger(connection);
      ending.add(() => connection.close(noLongerLeads));
    }
    ending.add(() => this.supervisor.stop());
  }

  /** Launches and kills follow from what has been applied, and from nothing else. */
  react(batch: readonly Applied[]): void {
    const concerned = new Set<string>();
    for (const { events, gangWorkers } of batch) {
      gangWorkers?.forEach((worker) => concerned.add(worker));
      for (const event of events) {
        if (event.type === 'worker.removed') this.endSession(event.name);
        // A join applied after a removal has no session left. Without a new one, the worker could never become lost.
        else if (event.type === 'worker.joined') this.startGrace(event.name);
        else if ('worker' in event && event.worker !== null) concerned.add(event.worker);
      }
    }
    for (const worker of concerned) this.channelTo(worker)?.orders.wake();
    if (this.context.state.level > this.level) this.rejoinAll();
    this.upkeep.maybeAdvanceCascades();
    if (this.sessions.size > 0) this.scheduler.wake();
  }

  private channelTo(worker: string): WorkerChannel | undefined {
    return this.sessions.get(worker)?.activeChannel;
  }

  /** Makes every worker join again after an upgrade, since a higher level records more fields in `workerJoin`. */
  private rejoinAll(): void {
    this.level = this.context.state.level;
    for (const session of this.sessions.values())
      this.context.slices.add(() => session.reconnect('the cluster has been upgraded'));
  }

  private noteFault(worker: string, fault: string | null): void {
    if (fault !== null && !this.faults.has(worker)) this.context.logger.warn({ worker, fault }, 'a worker is out');
    if (fault !== null) this.faults.set(worker, fault);
    else if (this.faults.delete(worker)) this.scheduler.wake();
  }

  private objectionTo({ name, clusterId }: WorkerHello): string | undefined {
    if (clusterId !== null && clusterId !== this.context.term.clusterId) {
      return `the worker ${name} belongs to cluster ${clusterId}, and this is cluster ${this.context.term.clusterId}; give it a new --data directory to move it`;
    }
    const { workers } = this.context.state;
    const isFull =
      Math.max(workers.size, this.sessions.size) >= limits.workers && !workers.has(name) && !this.sessions.has(name);
    return isFull ? `a cluster has at most ${limits.workers} workers; \`xce workers remove\` forgets one` : undefined;
  }

  private *availableWorkers(): Generator<string> {
    for (const [name, session] of this.sessions) if (session.activeChannel && !this.faults.has(name)) yield name;
  }

  /** Starts the grace of a worker that is not lost. */
  private startGrace(name: string): void {
    this.context.slices.add(
      () => this.context.state.index.workers.get(name)?.row.lostAt === null && this.sessionOf(name),
    );
  }

  private sessionOf(name: string): WorkerSession {
    const session =
      this.sessions.get(name) ??
      new WorkerSession(this.context, this.affairs, this.supervisor, name, () => this.scheduler.wake());
    this.sessions.set(name, session);
    return session;
  }

  private endSession(name: string): void {
    this.sessions.get(name)?.stop();
    this.sessions.delete(name);
  }

  private forgetStranger(connection: Connection): void {
    this.strangers.get(connection)?.();
    this.strangers.delete(connection);
  }

  private scheduleTick(): void {
    this.cancelTick = this.context.clock.after(workerHeartbeatMs(this.context.settings), () => {
      this.scheduleTick();
      if (this.isTicking) return;
      this.isTicking = true;
      for (const session of this.sessions.values()) this.context.slices.add(() => session.tick());
      this.context.slices.add(() => this.upkeep.maybeEndWaits());
      this.context.slices.add(() => this.scheduler.maybeLookAhead());
      this.context.slices.add(() => this.retention.maybePurge());
      this.context.slices.add(() => this.failedLaunches.askAgain());
      this.context.slices.add(() => (this.isTicking = false));
    });
  }
}

/** A message, or what is wrong with it. Versions are compared first, since the rest may differ between them. */
function decode(text: string): FromWorker | string {
  if (text.length > maxMessageCharacters)
    return `a worker's message may have at most ${maxMessageCharacters} characters`;
  try {
    const fields = JSON.parse(text) as { versions?: unknown };
    const greeting = fields.versions === undefined ? undefined : greetingSchema.parse(fields);
    if (greeting && agreeVersion(greeting.versions) === undefined)
      return describeVersionGap(`the worker ${greeting.name}`, greeting.versions);
    return fromWorkerSchema.parse(fields);
  } catch (error) {
    return `cannot read the worker's message: ${error instanceof z.ZodError ? describeProblem(error) : messageOf(error)}`;
  }
}
