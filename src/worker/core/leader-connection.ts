import type { Cancel } from '../../ports/clock.js';
import type { Connection } from '../../ports/network.js';
import { describeProblem } from '../../protocol/fields.js';
import { toWorkerSchema, type FromWorker, type ToWorker, type WorkerHello } from '../../protocol/worker-messages.js';
import { syncOrWarn, type WorkerPorts } from './settings.js';

const silentHeartbeats = 3;
const shortestHeartbeatMs = 10;

/** What only a leader that has welcomed us may say. */
export type Order = Exclude<ToWorker, { type: 'redirect' | 'refused' | 'welcome' | 'heartbeat' | 'controllers' }>;

export type Hangup =
  | { readonly type: 'closed' | 'refused'; readonly reason: string }
  | { readonly type: 'redirected'; readonly reason: string; readonly leader: string | null };

interface ConnectionHandlers {
  awaitsWelcome(): boolean;
  onWelcome(term: number, version: number): void;
  onOrder(order: Order): void;
  /** Called at most once, and never after `close`. */
  onEnd(ending: Hangup): void;
}

/** One connection to one controller: the handshake, then heartbeats and orders. */
export class LeaderConnection {
  private isClosed = false;
  private heardAt = 0;
  private cancelHeartbeat: Cancel | undefined;

  constructor(
    private readonly connection: Connection,
    hello: WorkerHello,
    private readonly ports: WorkerPorts,
    private readonly handlers: ConnectionHandlers,
  ) {
    connection.listen({
      onMessage: (text) => this.receive(text),
      // A large launch holds up the heartbeats behind it.
      onBytes: () => (this.heardAt = ports.clock.monotonic()),
      onClose: (reason) => this.end({ type: 'closed', reason }),
    });
    this.send(hello);
  }

  send(message: FromWorker): void {
    this.connection.send(JSON.stringify(message));
  }

  close(reason: string): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.cancelHeartbeat?.();
    this.connection.close(reason);
  }

  private end(ending: Hangup): void {
    if (this.isClosed) return;
    this.close(ending.reason);
    this.handlers.onEnd(ending);
  }

  private receive(text: string): void {
    if (this.isClosed) return;
    this.heardAt = this.ports.clock.monotonic();
    try {
      this.handle(parse(text));
    } catch (error) {
      const reason = (error as Error).message;
      this.end({ type: error instanceof MalformedMessage ? 'closed' : 'refused', reason });
    }
  }

  private handle(message: ToWorker): void {
    if (message.type === 'refused') return this.end({ type: 'refused', reason: message.reason });
    if (message.type === 'redirect') {
      return this.end({ type: 'redirected', reason: 'it is not the leader', leader: message.leader });
    }
    if ((message.type === 'welcome') !== this.handlers.awaitsWelcome()) {
      throw new MalformedMessage(`${message.type} is out of turn`);
    }
    if (message.type === 'welcome') this.join(message);
    else if (message.type === 'controllers') this.remember(message.addresses);
    else if (message.type !== 'heartbeat') this.handlers.onOrder(message);
  }

  private join({ clusterId, term, heartbeatMs, version = 1 }: Extract<ToWorker, { type: 'welcome' }>): void {
    const { record } = this.ports;
    const known = record.memory.cluster;
    if (known && known.clusterId !== clusterId) {
      const reason = `this worker's data directory belongs to cluster ${known.clusterId}, not ${clusterId}`;
      return this.end({ type: 'refused', reason });
    }
    if (known && term < known.term) {
      return this.end({ type: 'closed', reason: `term ${term} is over; this worker has seen term ${known.term}` });
    }
    // Blocking is what keeps the orders that follow from overtaking the sync.
    if (term !== known?.term) record.append({ type: 'joined', clusterId, term });
    syncOrWarn(this.ports);
    this.heardAt = this.ports.clock.monotonic();
    this.scheduleHeartbeat(Math.max(heartbeatMs, shortestHeartbeatMs));
    this.handlers.onWelcome(term, version);
  }

  /** The controllers that this worker was started with may all be gone by its next start. */
  private remember(addresses: string[]): void {
    const { record } = this.ports;
    if (addresses.join() === record.memory.controllers.join()) return;
    record.append({ type: 'controllers', addresses });
    syncOrWarn(this.ports);
  }

  private scheduleHeartbeat(everyMs: number): void {
    const { clock } = this.ports;
    this.cancelHeartbeat = clock.after(everyMs, () => {
      if (clock.monotonic() - this.heardAt >= silentHeartbeats * everyMs) {
        return this.end({ type: 'closed', reason: `the leader was silent for ${silentHeartbeats} heartbeats` });
      }
      this.send({ type: 'heartbeat' });
      this.scheduleHeartbeat(everyMs);
    });
  }
}

class MalformedMessage extends Error {
  constructor(problem: string) {
    super(`malformed message: ${problem}`);
  }
}

function parse(text: string): ToWorker {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw new MalformedMessage('it is not JSON');
  }
  const parsed = toWorkerSchema.safeParse(json);
  if (!parsed.success) throw new MalformedMessage(describeProblem(parsed.error));
  return parsed.data;
}
