import { assertEvent } from 'xstate';
import { implement } from '../../machines/implement.js';
import { workerSessionChart } from '../../machines/worker-session.js';
import type { Connection } from '../../ports/network.js';
import { agreeVersion } from '../../protocol/version.js';
import type { FromWorker, WorkerHello } from '../../protocol/worker-messages.js';
import type { HeldAttempt } from '../../state/indexes/loads.js';
import type { Settings } from '../settings.js';
import { Restarter, type Supervisor } from '../supervision/supervisor.js';
import type { DispatchContext } from './context.js';
import { tellWorker, WorkerChannel, type WorkerAffairs } from './worker-channel.js';

const quietTicks = 4;
/** How long a worker keeps its name against a newcomer after it has fallen silent. */
const nameHoldMs = 5000;

/**
 * If a lost worker has more attempts than this, each is ended by its own entry, since applying an entry cannot pause.
 */
const maxAttemptsLostAtOnce = 16;

const sameDirectory =
  'a worker with this data directory is connected; unless that has just stopped, one of the two is a copy';

export function workerHeartbeatMs({ workerGraceMs }: Settings): number {
  return Math.min(500, workerGraceMs / 8);
}

export function refuseWorker(connection: Connection, reason: string): void {
  tellWorker(connection, { type: 'refused', reason });
  connection.close('refused');
}

/** The leader's dealings with whichever worker holds one name, for one term. */
export class WorkerSession {
  private readonly chart: Restarter<typeof workerSessionChart>;
  private channel: WorkerChannel | undefined;
  private incarnation: string | undefined;
  /** Counted rather than timed, so that our own stall is not held against the worker. */
  private silentTicks = 0;

  constructor(
    private readonly context: DispatchContext,
    private readonly affairs: WorkerAffairs,
    supervisor: Supervisor,
    readonly name: string,
    private readonly onActive: () => void,
  ) {
    this.incarnation = context.state.index.workers.get(name)?.row.incarnation;
    this.chart = new Restarter(supervisor, context, {
      id: `worker ${name}`,
      logic: this.logic(),
      onStop: () => this.hangUp('the session has ended'),
    });
  }

  /** Present while the worker may be given orders. */
  get activeChannel(): WorkerChannel | undefined {
    return this.chart.actor?.getSnapshot().matches('active') ? this.channel : undefined;
  }

  hello(hello: WorkerHello, connection: Connection): void {
    if (this.chart.actor) this.chart.actor.send({ type: 'hello', hello, connection });
    else connection.close('the session is restarting');
  }

  heard(connection: Connection): void {
    if (connection === this.channel?.connection) this.silentTicks = 0;
  }

  receive(connection: Connection, message: FromWorker): void {
    if (connection !== this.channel?.connection) return;
    const fault = this.activeChannel ? this.channel.receive(message) : 'it spoke before it was welcomed';
    if (fault === undefined) return;
    connection.close(fault);
    this.closed(connection);
  }

  closed(connection: Connection): void {
    if (connection === this.channel?.connection) this.chart.actor?.send({ type: 'closed' });
  }

  /** Closes the connection, so that the worker reconnects and joins again. */
  reconnect(reason: string): void {
    const connection = this.channel?.connection;
    connection?.close(reason);
    if (connection) this.closed(connection);
  }

  tick(): void {
    this.silentTicks++;
    this.chart.actor?.send({ type: 'tick' });
  }

  stop(): void {
    this.chart.stop();
  }

  private logic(): typeof workerSessionChart {
    const { context, name: worker } = this;
    const { settings, state, logger, slices } = context;
    const { clusterId, number: term } = context.term;
    const heartbeatMs = workerHeartbeatMs(settings);
    const silentMs = (): number => (this.silentTicks - 1) * heartbeatMs;
    return implement(workerSessionChart, {
      guards: {
        isNameInUse: ({ event }) => {
          assertEvent(event, 'hello');
          const { incarnation, startedAt } = event.hello;
          if (this.channel) return incarnation !== this.incarnation || startedAt !== this.channel.hello.startedAt;
          const isHeld = state.index.workers.get(worker)?.row.lostAt === null && silentMs() < nameHoldMs;
          return isHeld && incarnation !== this.incarnation;
        },
        isQuiet: () => this.silentTicks > quietTicks,
        isGraceOver: () => silentMs() >= settings.workerGraceMs,
      },
      actions: {
        refuse: ({ event }) => {
          assertEvent(event, 'hello');
          const { hello, connection } = event;
          // It may be the worker itself, restarted behind a half-open connection. So it is to try again at once.
          if (hello.incarnation === this.incarnation) return connection.close(sameDirectory);
          refuseWorker(connection, `another worker is using the name ${worker}; stop it, or choose another --name`);
        },
        attach: ({ event }) => {
          assertEvent(event, 'hello');
          this.hangUp('the worker has connected again');
          this.channel = new WorkerChannel(context, this.affairs, event.hello, event.connection);
          this.incarnation = event.hello.incarnation;
          this.silentTicks = 0;
        },
        proposeJoin: ({ event, self }) => {
          assertEvent(event, 'hello');
          const { channel } = this;
          this.proposeJoin(event.hello, () => channel === this.channel && self.send({ type: 'joinApplied' }));
        },
        welcome: () => {
          const { channel } = this;
          this.silentTicks = 0;
          channel?.send({
            type: 'welcome',
            clusterId,
            term,
            heartbeatMs,
            version: agreeVersion(channel.hello.versions),
          });
          channel?.sendHeartbeat();
          channel?.orders.begin();
          // Deferred, since the chart is not `active` until this step is through.
          context.clock.defer(this.onActive);
        },
        sendHeartbeat: () => this.channel?.sendHeartbeat(),
        hangUp: () => this.hangUp('the worker is silent'),
        proposeLoss: () => {
          const { incarnation } = this;
          if (incarnation === undefined || typeof state.index.workers.get(worker)?.row.lostAt === 'number') return;
          logger.warn({ worker }, 'a worker has been silent for its whole grace, and is lost');
          this.loseMany('stayed silent for longer than its grace');
          slices.add(() => context.propose({ type: 'workerLost', worker, incarnation }));
        },
      },
    });
  }

  private proposeJoin(hello: WorkerHello, onApplied: () => void): void {
    const { state, slices } = this.context;
    const { name: worker, incarnation, capacity, home, level = 1, containment = 'session', labels, gpuTypes } = hello;
    const row = state.index.workers.get(worker)?.row;
    if (row?.incarnation !== incarnation) this.loseMany('came back without its data');
    else if (row.home !== undefined && row.home !== home) {
      // The worker has rebooted or runs on a copied directory, so an attempt that it does not list may still have run.
      const onRecord = new Map(hello.attempts.map(({ id, attempt }) => [id, attempt]));
      const unknown = this.held().filter(([id, { attempt }]) => onRecord.get(id) !== attempt.number);
      this.lose(unknown, 'came back after a reboot or from a copy of its data, and has no record of it');
    }
    const abilities = state.level >= 2 && { level, home, containment, labels, gpuTypes };
    slices.add(() =>
      this.context.propose({ type: 'workerJoin', worker, incarnation, capacity, ...abilities }, onApplied),
    );
  }

  private held(): [string, HeldAttempt][] {
    return [...(this.context.state.index.workers.get(this.name)?.attempts ?? [])];
  }

  /** Ends a large number of attempts one entry each, so that the `workerLost` or `workerJoin` that follows is cheap. */
  private loseMany(cause: string): void {
    const held = this.held();
    if (held.length > maxAttemptsLostAtOnce) this.lose(held, cause);
  }

  private lose(attempts: readonly [string, HeldAttempt][], cause: string): void {
    const end = { type: 'jobFail', reason: 'worker-lost', message: `the worker ${this.name} ${cause}` } as const;
    for (const [id, { attempt, allocation }] of attempts) {
      const { worker, incarnation } = allocation;
      this.context.slices.add(() => this.context.propose({ ...end, id, attempt: attempt.number, worker, incarnation }));
    }
  }

  private hangUp(reason: string): void {
    this.channel?.close(reason);
    this.channel = undefined;
  }
}
