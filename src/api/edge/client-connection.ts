import type { Cancel, Clock } from '../../ports/clock.js';
import {
  clientLimits,
  decodeClientMessage,
  encodeBatch,
  type ControllerMessage,
  type LeaderView,
  type OperationKinds,
} from '../../protocol/client-messages.js';
import { failure, messageOf, type Failure } from '../../protocol/errors.js';
import { sizeLimit } from '../../protocol/limits.js';
import { operations, type OperationName } from '../../protocol/operations.js';
import type { Sliced } from '../../protocol/sliced.js';
import { agreeVersion, describeVersionGap, type VersionRange } from '../../protocol/version.js';
import type { SocketConnection } from '../../transport/socket-connection.js';
import type { Caller } from '../contract.js';
import { decodeInSlices, maxUnslicedLength } from '../json-reader.js';
import { longReadsOf, type Party, type Turns } from '../turns.js';
import { printWithin } from './answer-text.js';
import type { Backend } from './context.js';
import { intakeFull, intakeOf, type Holding } from './intake.js';
import { readLargeFrame, type CallsReader, type ClientFrame, type FramedCall } from './large-requests.js';

const kinds: OperationKinds = Object.fromEntries(Object.entries(operations).map(([name, { kind }]) => [name, kind]));

/** A frame of replies leaves early at this many characters. */
const batchLength = 1024 * 1024;
const maxReplyBytes = clientLimits.replyFrameBytes - 1024;
const answerTooLarge = failure('too_large', `the answer is over ${maxReplyBytes} bytes; ask for a smaller page`);
const stopping = 'the controller is stopping';

interface Arrival extends Holding {
  readonly bytes: Buffer;
}

function* readLarge({ bytes }: Arrival): Sliced<ClientFrame | undefined> {
  return yield* readLargeFrame(yield* decodeInSlices([bytes]), bytes.length);
}

/** One client's connection: its calls go to the service, and the replies of one turn leave in one frame. */
export class ClientConnection {
  private readonly party: Party;
  private readonly turns: Turns;
  /** The frame being read, and those that had left the socket before it was paused. The intake bounds them. */
  private readonly inbox: Arrival[] = [];
  /** Replies to the calls of the present frame that never started. They leave together, once it has been read. */
  private readonly turnedAway: string[] = [];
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
    this.party = { owner: caller.owner, connection: this };
    this.turns = backend.service.turns;
    connection.listenToBytes({ onMessage: (bytes) => this.accept(bytes), onClose: () => this.onClosed() });
  }

  /** Takes no more calls, and closes once those in flight are answered. */
  drain(): void {
    this.isDraining = true;
    this.cancelReads();
    this.flush();
  }

  /** A frame that has to wait for its turn holds up the socket behind it, so a flood stays with its sender. */
  private accept(bytes: Buffer): void {
    const arrival = { owner: this.caller.owner, bytes };
    // The frame is unparsed, so its calls cannot be refused one by one. The client resends them under the same keys.
    if (!intakeOf(this.backend.service).hold(arrival, bytes.length)) return this.close(intakeFull.error.message);
    if (this.inbox.push(arrival) === 1) this.readOn();
    if (this.inbox.length > 0) this.connection.pause();
  }

  private readOn(): void {
    const [arrival] = this.inbox;
    if (!arrival) return;
    if (arrival.bytes.length > maxUnslicedLength) void this.receiveLarge(arrival);
    else this.turns.take(this.party, () => this.receiveSmall(arrival));
  }

  private receiveSmall(arrival: Arrival): void {
    const message = decodeClientMessage(arrival.bytes.toString());
    if (message?.type !== 'calls') this.receive(message);
    else if (this.takesCalls()) for (const call of message.calls) this.start(call);
    this.dropFrame(arrival);
  }

  /** The calls that one part of the frame gave have their turns before the next part is read. */
  private async receiveLarge(arrival: Arrival): Promise<void> {
    const reading = longReadsOf(arrival.owner);
    try {
      const frame = await this.turns.complete(reading, readLarge(arrival));
      if (frame?.type !== 'calls') return this.receive(frame);
      for (const read of frame.readers) {
        if (!this.takesCalls()) return;
        await this.turns.complete(reading, this.startCalls(read));
        await new Promise<void>((resolve) => this.turns.take(this.party, resolve));
      }
    } catch (error) {
      this.close(`the controller failed on a message: ${messageOf(error)}`);
    } finally {
      this.dropFrame(arrival);
    }
  }

  private *startCalls(read: CallsReader): Sliced<void> {
    const calls = read();
    for (const call of 'next' in calls ? yield* calls : calls) this.start(call);
  }

  private dropFrame(arrival: Arrival): void {
    this.inbox.shift();
    for (const reply of this.turnedAway.splice(0)) this.enqueue(reply);
    intakeOf(this.backend.service).release(arrival);
    // Deferred, or a long run of tiny frames would overflow the stack.
    if (this.inbox.length > 0) queueMicrotask(() => this.readOn());
    else this.connection.resume();
  }

  private takesCalls(): boolean {
    if (!this.isWelcomed && !this.isClosed) this.close('the first message must be hello');
    return !this.isClosed;
  }

  private receive(message: Exclude<ClientFrame, { type: 'calls' }> | undefined): void {
    if (this.isClosed) return;
    if (!message) this.close('a malformed message was received');
    else if (message.type === 'hello') this.greet(message.versions);
    else if (this.takesCalls()) this.send({ type: 'pong', ...this.view() });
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
    return {
      isLeading: !this.isDraining && controller.consensus.isLeading(),
      leader: controller.consensus.leaderAddress(),
      fenced,
    };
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

  private start({ id, operation, input, key, stale, isLarge, isTooLarge }: FramedCall): void {
    const error = isTooLarge ? failure('too_large', sizeLimit) : this.objectionTo(operation);
    if (error) return void this.turnedAway.push(JSON.stringify({ id, error }));

    let isAnswered = false;
    let cancelRead: Cancel | undefined;
    this.inFlight += 1;
    const call = {
      operation: operation as OperationName,
      input,
      isLarge,
      caller: this.caller,
      connection: this,
      key,
      stale,
    };
    const cancel = this.backend.service.call(call, (result) => {
      isAnswered = true;
      if (cancelRead) this.reads.delete(cancelRead);
      if (!result.ok) this.answer(JSON.stringify({ id, error: result.error }));
      // A submit's answer is always short, so it is printed at once.
      else if (operation === 'submit') this.answer(JSON.stringify({ id, output: result.value.output }));
      else this.answerInTurn(id, result.value.output);
    });
    if (!isAnswered && kinds[operation] === 'read') this.reads.add((cancelRead = cancel));
  }

  private answerInTurn(id: number, output: unknown): void {
    const answerError = (error: Failure): void => this.answer(JSON.stringify({ id, error }));
    this.turns.finish(
      this.party,
      printWithin(output, maxReplyBytes),
      (text) => (text === undefined ? answerError(answerTooLarge) : this.answer(`{"id":${id},"output":${text}}`)),
      (error) => answerError(failure('internal', `the answer could not be printed: ${messageOf(error)}`)),
    );
  }

  private answer(reply: string): void {
    this.inFlight -= 1;
    this.enqueue(reply);
  }

  private enqueue(reply: string): void {
    if (this.outboxLength + reply.length > batchLength) this.sendOutbox();
    if (this.outbox.length === 0) this.clock.defer(() => this.flush());
    this.outbox.push(reply);
    this.outboxLength += reply.length;
  }

  private flush(): void {
    this.sendOutbox();
    if (this.isDraining && this.inFlight === 0 && this.turnedAway.length === 0) this.close(stopping);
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
    this.onClosed();
    this.connection.close(reason);
  }

  private onClosed(): void {
    this.isClosed = true;
    this.cancelReads();
  }

  private cancelReads(): void {
    for (const cancel of this.reads) cancel();
  }
}
