import { createActor, type Actor } from 'xstate';
import { implement, timersOn } from '../../machines/implement.js';
import { workerLinkChart } from '../../machines/worker-link.js';
import type { Cancel } from '../../ports/clock.js';
import type { FromWorker, WorkerHello } from '../../protocol/worker-messages.js';
import { LeaderConnection, type Hangup, type Order } from './leader-connection.js';
import { LeaderSearch } from './leader-search.js';
import type { WorkerPorts } from './settings.js';

const firstBackoffMs = 25;
const longestBackoffMs = 250;
/** Covers the dial too: a frozen controller's kernel still accepts connections. */
const helloTimeoutMs = 2000;
const refusalPauseMs = 2000;
const maxRememberedComplaints = 64;

export interface LinkHandlers {
  hello(): WorkerHello;
  /** With the wire version that the leader speaks. */
  onJoin(version: number): void;
  onOrder(order: Order): void;
  /** There is no connection any more, whether or not there was one. */
  onLeave(): void;
}

/** Finds the leader, and finds the next one when that is gone. */
export class LeaderLink {
  private readonly search: LeaderSearch;
  private readonly actor: Actor<typeof workerLinkChart>;
  /** What has been logged since the last welcome. */
  private readonly complaints = new Set<string>();
  private leader: LeaderConnection | undefined;
  private cancelDial: Cancel | undefined;
  private address = '';

  constructor(
    controllers: readonly string[],
    private readonly ports: WorkerPorts,
    private readonly handlers: LinkHandlers,
  ) {
    this.search = new LeaderSearch(() => [...controllers, ...ports.record.memory.controllers]);
    let backoffMs = firstBackoffMs;
    const logic = implement(workerLinkChart, {
      delays: { backoff: () => backoffMs, helloTimeout: helloTimeoutMs, refusalPause: refusalPauseMs },
      actions: {
        dial: () => this.dial(),
        hangUp: () => this.hangUp('the worker had no answer in time'),
        noteNoAnswer: () => this.complain('warn', `no answer in ${helloTimeoutMs} ms`),
        resetBackoff: () => (backoffMs = firstBackoffMs),
        growBackoff: () => (backoffMs = Math.min(backoffMs * 2, longestBackoffMs)),
      },
    });
    this.actor = createActor(logic, {
      clock: timersOn(ports.clock),
    });
    this.actor.subscribe({ error: (error) => ports.logger.error({ err: error }, 'the link to the leader failed') });
    this.actor.start();
  }

  send(message: FromWorker): void {
    this.leader?.send(message);
  }

  stop(): void {
    this.actor.stop();
    this.hangUp('the worker is stopping');
  }

  private dial(): void {
    this.address = this.search.next();
    this.cancelDial = this.ports.network.dial(this.address, 'worker', (result) => {
      this.cancelDial = undefined;
      if (!result.ok) {
        const { code, message } = result.error;
        const isRefusal = code === 'unauthenticated' || code === 'forbidden';
        return this.ended({ type: isRefusal ? 'refused' : 'closed', reason: message });
      }
      this.leader = new LeaderConnection(result.value, this.handlers.hello(), this.ports, {
        awaitsWelcome: () => this.actor.getSnapshot().matches('greeting'),
        onWelcome: (term, version) => this.welcomed(term, version),
        onOrder: this.handlers.onOrder,
        onEnd: (ending) => this.ended(ending),
      });
    });
  }

  private welcomed(term: number, version: number): void {
    this.ports.logger.info({ address: this.address, term }, 'joined the leader');
    this.complaints.clear();
    this.search.arrived(this.address);
    this.actor.send({ type: 'welcomed' });
    this.handlers.onJoin(version);
  }

  private ended(ending: Hangup): void {
    if (ending.type === 'redirected') {
      return this.actor.send({ type: this.search.follow(ending.leader) ? 'redirected' : 'closed' });
    }
    this.complain(ending.type === 'refused' ? 'error' : 'warn', ending.reason);
    this.actor.send({ type: ending.type });
  }

  private complain(level: 'warn' | 'error', reason: string): void {
    const message = `no session with ${this.address}: ${reason}`;
    if (this.complaints.has(message)) return;
    if (this.complaints.size === maxRememberedComplaints) this.complaints.clear();
    this.complaints.add(message);
    this.ports.logger[level]({ address: this.address }, message);
  }

  private hangUp(reason: string): void {
    this.cancelDial?.();
    this.leader?.close(reason);
    this.cancelDial = this.leader = undefined;
    this.handlers.onLeave();
  }
}
