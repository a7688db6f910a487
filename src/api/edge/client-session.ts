import type { Cancel, Clock } from '../../ports/clock.js';
import {
  clientLimits,
  decodeClientMessage,
  encodeBatch,
  type ControllerMessage,
  type LeaderView,
  type OperationKinds,
  type WireCall,
} from '../../protocol/client-messages.js';
import { failure, type Failure } from '../../protocol/errors.js';
import { describeExcess, limits } from '../../protocol/limits.js';
import { operations, type OperationName } from '../../protocol/operations.js';
import { agreeVersion, describeVersionGap, type VersionRange } from '../../protocol/version.js';
import type { SocketConnection } from '../../transport/socket-connection.js';
import type { Caller } from '../contract.js';
import type { Backend } from './context.js';

const kinds: OperationKinds = Object.fromEntries(Object.entries(operations).map(([name, { kind }]) => [name, kind]));

/** A frame of replies leaves early at this many characters. */
const batchLength = 1024 * 1024;
const maxReplyBytes = clientLimits.replyFrameBytes - 1024;
const stopping = 'the controller is stopping';

/** One client's connection: its calls go to the service, and the replies of one turn leave in one frame. */
export class ClientSession {
  private isWelcomed = false;
  private isDraining = false;
  private isClosed = false;
  private inFlight = 0;
  /** Only reads wait, so only they are worth cancelling. */
  private readonly reads = new Set<Cancel>();
  private outbox: string[] = [];
  private outboxLength = 0;

  constructor(
    private readonly connection: SocketConnection,
    private readonly caller: Caller,
    private readonly backend: Backend,
    private readonly clock: Clock,
  ) {
    connection.listen({ onMessage: (text) => this.receiveInTurn(text), onClose: () => this.cancelReads() });
  }

  /** Takes no more calls, and closes once those in flight are answered. */
  drain(): void {
    this.isDraining = true;
    this.cancelReads();
    this.flush();
  }

  /** A frame that has to wait for its turn holds up the socket behind it, so a flood stays with its sender. */
  private receiveInTurn(text: string): void {
    const { turns } = this.backend.service;
    if (!turns.isFree) this.connection.pause();
    turns.take({ owner: this.caller.owner, line: this }, () => {
      this.connection.resume();
      if (!this.isClosed) this.receive(text);
    });
  }

  private receive(text: string): void {
    const message = decodeClientMessage(text);
    const isLarge = Buffer.byteLength(text) > limits.requestBytes;
    if (!message) this.close('a malformed message was received');
    else if (message.type === 'hello') this.greet(message.versions);
    else if (!this.isWelcomed) this.close('the first message must be hello');
    else if (message.type === 'ping') this.send({ type: 'pong', ...this.view() });
    else for (const call of message.calls) this.start(call, isLarge);
  }

  private greet(versions: VersionRange): void {
    const version = agreeVersion(versions);
    if (version === undefined) {
      const gap = describeVersionGap(`the client of ${this.caller.owner}`, versions);
      this.send({ type: 'refused', error: failure('invalid', gap) });
      return this.close(gap);
    }
    this.isWelcomed = true;
    this.send({ type: 'welcome', version, kinds, ...this.view() });
  }

  private view(): LeaderView {
    const { controller } = this.backend;
    const fenced = controller.status().fenced ?? undefined;
    return { isLeading: !this.isDraining && controller.isLeading(), leader: controller.leaderAddress(), fenced };
  }

  private objectionTo(operation: string): Failure | undefined {
    if (this.isDraining) return failure('not_ready', stopping);
    if (!Object.hasOwn(kinds, operation)) {
      return failure('not_found', `this controller has no operation ${JSON.stringify(operation.slice(0, 100))}`);
    }
    if (this.inFlight >= clientLimits.callsInFlight) {
      return failure('too_many_requests', `a connection may have ${clientLimits.callsInFlight} calls in flight`);
    }
    return undefined;
  }

  private start({ id, operation, input, key, stale }: WireCall, isInLargeFrame: boolean): void {
    const excess = isInLargeFrame ? describeExcess(input, Buffer.byteLength(JSON.stringify(input ?? {}))) : undefined;
    const error = excess === undefined ? this.objectionTo(operation) : failure('too_large', excess);
    if (error) return this.enqueue(JSON.stringify({ id, error }));

    let isAnswered = false;
    let cancelRead: Cancel | undefined;
    this.inFlight += 1;
    const call = { operation: operation as OperationName, input, caller: this.caller, line: this, key, stale };
    const cancel = this.backend.service.call(call, (result) => {
      isAnswered = true;
      this.inFlight -= 1;
      if (cancelRead) this.reads.delete(cancelRead);
      this.enqueue(result.ok ? encodeOutput(id, result.value.output) : JSON.stringify({ id, error: result.error }));
    });
    if (!isAnswered && kinds[operation] === 'read') this.reads.add((cancelRead = cancel));
  }

  private enqueue(reply: string): void {
    if (this.outboxLength + reply.length > batchLength) this.sendOutbox();
    if (this.outbox.length === 0) this.clock.defer(() => this.flush());
    this.outbox.push(reply);
    this.outboxLength += reply.length;
  }

  private flush(): void {
    this.sendOutbox();
    if (this.isDraining && this.inFlight === 0) this.close(stopping);
  }

  private sendOutbox(): void {
    if (this.outbox.length > 0) this.connection.send(encodeBatch('replies', this.outbox));
    this.outbox = [];
    this.outboxLength = 0;
  }

  private send(message: ControllerMessage): void {
    this.connection.send(JSON.stringify(message));
  }

  private close(reason: string): void {
    this.isClosed = true;
    this.connection.close(reason);
    this.cancelReads();
  }

  private cancelReads(): void {
    for (const cancel of this.reads) cancel();
  }
}

function encodeOutput(id: number, output: unknown): string {
  const reply = JSON.stringify({ id, output });
  if (reply.length <= batchLength || Buffer.byteLength(reply) <= maxReplyBytes) return reply;
  const error = failure('too_large', `the answer is over ${maxReplyBytes} bytes; ask for a smaller page`);
  return JSON.stringify({ id, error });
}
