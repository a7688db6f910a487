import { assertEvent } from 'xstate';
import { implement } from '../../machines/implement.js';
import { workerSessionChart } from '../../machines/worker-session.js';
import type { Connection } from '../../ports/network.js';
import type { FromWorker, WorkerHello } from '../../protocol/worker-messages.js';
import type { DispatchContext } from '../contract.js';
import { Restarter } from '../restarter.js';
import type { Settings } from '../settings.js';
import type { Supervisor } from '../supervision.js';
import { tellWorker, WorkerLine } from './worker-line.js';

const quietTicks = 4;
/** How long a worker keeps its name against a newcomer after it has fallen silent. */
const nameHoldMs = 5000;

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
export class Session {
  private readonly chart: Restarter<typeof workerSessionChart>;
  private line: WorkerLine | undefined;
  private incarnation: string | undefined;
  /** Counted rather than timed, so that our own stall is not held against the worker. */
  private silentTicks = 0;

  constructor(
    private readonly context: DispatchContext,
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
  get activeLine(): WorkerLine | undefined {
    return this.chart.actor?.getSnapshot().matches('active') ? this.line : undefined;
  }

  hello(hello: WorkerHello, connection: Connection): void {
    if (this.chart.actor) this.chart.actor.send({ type: 'hello', hello, connection });
    else connection.close('the session is restarting');
  }

  receive(connection: Connection, message: FromWorker): void {
    if (connection !== this.line?.connection) return;
    this.silentTicks = 0;
    const fault = this.activeLine ? this.line.receive(message) : 'it spoke before it was welcomed';
    if (fault === undefined) return;
    connection.close(fault);
    this.closed(connection);
  }

  closed(connection: Connection): void {
    if (connection === this.line?.connection) this.chart.actor?.send({ type: 'closed' });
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
    const { settings, state, logger, clusterId, term } = context;
    const heartbeatMs = workerHeartbeatMs(settings);
    const silentMs = (): number => (this.silentTicks - 1) * heartbeatMs;
    return implement(workerSessionChart, {
      guards: {
        isNameInUse: ({ event }) => {
          assertEvent(event, 'hello');
          const { incarnation, startedAt } = event.hello;
          if (this.line) return incarnation !== this.incarnation || startedAt !== this.line.hello.startedAt;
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
          this.line = new WorkerLine(context, event.hello, event.connection);
          this.incarnation = event.hello.incarnation;
          this.silentTicks = 0;
        },
        proposeJoin: ({ event, self }) => {
          assertEvent(event, 'hello');
          const { line } = this;
          const { incarnation, capacity } = event.hello;
          context.propose({ type: 'workerJoin', worker, incarnation, capacity }, () => {
            if (line === this.line) self.send({ type: 'joinApplied' });
          });
        },
        welcome: () => {
          this.silentTicks = 0;
          this.line?.send({ type: 'welcome', clusterId, term, heartbeatMs });
          this.line?.sendHeartbeat();
          this.line?.reconcile();
          // Deferred, since the chart is not `active` until this step is through.
          context.clock.defer(this.onActive);
        },
        sendHeartbeat: () => this.line?.sendHeartbeat(),
        hangUp: () => this.hangUp('the worker is silent'),
        proposeLoss: () => {
          const { incarnation } = this;
          if (incarnation === undefined || typeof state.index.workers.get(worker)?.row.lostAt === 'number') return;
          logger.warn({ worker }, 'a worker has been silent for its whole grace, and is lost');
          context.propose({ type: 'workerLost', worker, incarnation });
        },
      },
    });
  }

  private hangUp(reason: string): void {
    this.line?.close(reason);
    this.line = undefined;
  }
}
