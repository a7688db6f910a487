import { z } from 'zod';
import type { AnyActorRef } from 'xstate';
import type { Cancel } from '../../ports/clock.js';
import type { Connection } from '../../ports/network.js';
import { messageOf } from '../../protocol/errors.js';
import { describeProblem, greetingSchema } from '../../protocol/fields.js';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk, OutputRequest } from '../../protocol/output.js';
import { refuse, type Reply } from '../../protocol/result.js';
import { agreeVersion, describeVersionGap } from '../../protocol/version.js';
import { fromWorkerSchema, type FromWorker, type WorkerHello } from '../../protocol/worker-messages.js';
import type { Applied } from '../../state/apply.js';
import type { DispatchContext } from '../contract.js';
import { Supervisor } from '../supervision.js';
import { Retention } from './retention.js';
import { Scheduler } from './scheduler.js';
import { refuseWorker, Session, workerHeartbeatMs } from './session.js';
import { Upkeep } from './upkeep.js';

const helloTimeoutMs = 5000;

/** What a ready leader does about jobs: a scheduler, and a session for each worker. */
export class Dispatch {
  private readonly supervisor: Supervisor;
  private readonly scheduler: Scheduler;
  private readonly retention: Retention;
  private readonly upkeep: Upkeep;
  private readonly sessions = new Map<string, Session>();
  /** Connections that have not said hello yet, and how to stop waiting for it. */
  private readonly strangers = new Map<Connection, Cancel>();
  private readonly stopListening: Cancel;
  private cancelTick: Cancel | undefined;

  constructor(
    private readonly context: DispatchContext,
    parent: AnyActorRef,
  ) {
    this.supervisor = new Supervisor(parent, 'dispatch');
    this.scheduler = new Scheduler(context, this.supervisor, () => this.activeWorkers());
    this.upkeep = new Upkeep(context);
    this.retention = new Retention(context);
    for (const { row } of context.state.index.workers.values()) if (row.lostAt === null) this.sessionOf(row.name);
    this.stopListening = context.onApplied((batch) => this.react(batch));
    this.scheduleTick();
  }

  hears(worker: string): boolean {
    return this.sessions.get(worker)?.activeLine !== undefined;
  }

  acceptWorker(connection: Connection): void {
    let session: Session | undefined;
    const drop = (reason: string): void => {
      refuseWorker(connection, reason);
      this.forgetStranger(connection);
      session?.closed(connection);
    };
    if (this.strangers.size >= limits.workers) return connection.close('too many workers are connecting');
    this.strangers.set(
      connection,
      this.context.clock.after(helloTimeoutMs, () => drop('it did not say hello')),
    );
    connection.listen({
      onMessage: (text) => {
        const message = decode(text);
        if (typeof message === 'string') return drop(message);
        if (session) return session.receive(connection, message);
        if (message.type !== 'hello') return drop('a worker must begin with hello');
        const objection = this.objectionTo(message);
        if (objection !== undefined) return drop(objection);
        this.forgetStranger(connection);
        session = this.sessionOf(message.name);
        session.hello(message, connection);
      },
      onClose: () => {
        this.forgetStranger(connection);
        session?.closed(connection);
      },
    });
  }

  readOutput(worker: string, request: OutputRequest, reply: Reply<OutputChunk>): void {
    const line = this.sessions.get(worker)?.activeLine;
    if (line) line.readOutput(request, reply);
    else reply(refuse('worker_unreachable', `the worker ${worker}, which has the output, is not connected`));
  }

  stop(): void {
    this.stopListening();
    this.cancelTick?.();
    this.scheduler.stop();
    for (const session of this.sessions.values()) session.stop();
    for (const connection of this.strangers.keys()) {
      connection.close('this controller no longer leads');
      this.forgetStranger(connection);
    }
    this.supervisor.stop();
  }

  /** Launches and kills follow from what has been applied, and from nothing else. */
  private react(batch: readonly Applied[]): void {
    const concerned = new Set<string>();
    for (const { events } of batch) {
      for (const event of events) {
        if (event.type === 'worker.removed') this.endSession(event.name);
        // A join that follows a removal in the log has outlived its session, and needs a grace like any other.
        else if (event.type === 'worker.joined') this.sessionOf(event.name);
        else if ('worker' in event && event.worker !== null) concerned.add(event.worker);
      }
    }
    for (const worker of concerned) this.sessions.get(worker)?.activeLine?.sendOrders();
    this.upkeep.maybeDoChores();
    if (this.sessions.size > 0) this.scheduler.wake();
  }

  private objectionTo({ name, clusterId }: WorkerHello): string | undefined {
    if (clusterId !== null && clusterId !== this.context.clusterId) {
      return `the worker ${name} belongs to cluster ${clusterId}, and this is cluster ${this.context.clusterId}; give it a new --data directory to move it`;
    }
    const { workers } = this.context.state;
    const isFull =
      Math.max(workers.size, this.sessions.size) >= limits.workers && !workers.has(name) && !this.sessions.has(name);
    return isFull ? `a cluster has at most ${limits.workers} workers; \`xce workers remove\` forgets one` : undefined;
  }

  private *activeWorkers(): Generator<string> {
    for (const [name, session] of this.sessions) if (session.activeLine) yield name;
  }

  private sessionOf(name: string): Session {
    const session =
      this.sessions.get(name) ?? new Session(this.context, this.supervisor, name, () => this.scheduler.wake());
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
      for (const session of this.sessions.values()) session.tick();
      this.upkeep.maybeEndBackoffs();
      this.retention.maybePurge();
    });
  }
}

/** A message, or what is wrong with it. Versions are compared first, since the rest may differ between them. */
function decode(text: string): FromWorker | string {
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
