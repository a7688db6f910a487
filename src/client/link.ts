import type { Connection } from '../ports/network.js';
import {
  clientLimits,
  decodeControllerMessage,
  encodeBatch,
  type ClientMessage,
  type LeaderView,
  type OperationKinds,
  type WireReply,
} from '../protocol/client-messages.js';
import { failure, type Failure } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import { wireVersions } from '../protocol/version.js';
import type { PendingCall } from './pending-call.js';

export const tickMs = 100;
/** Silence is counted in ticks, so a stall of our own event loop does not condemn the controller. */
const pingAfterTicks = 3;
const silentAfterTicks = 7;
/** The largest call must fit. */
const maxBytesInFlight = limits.linesRequestBytes;
/** A controller reads a frame of this size in one go, and starts on its calls while we encode the next. */
const maxFrameBytes = 48 * 1024;
const maxPollsInFlight = clientLimits.callsInFlight / 2;

export interface LinkEvents {
  onWelcome(kinds: OperationKinds): void;
  onView(link: Link, view: LeaderView): void;
  onReply(link: Link, call: PendingCall, reply: WireReply): void;
  onClose(link: Link, error: Failure): void;
}

/** A connection to one controller, and the calls in flight on it. */
export class Link {
  /** Why the controller is fenced, as it last said. */
  fenced: string | undefined;
  private readonly inFlight = new Map<number, PendingCall>();
  private bytesInFlight = 0;
  private pollsInFlight = 0;
  private isWelcomed = false;
  /** A hello or a ping is unanswered. */
  private isAsking = true;
  private silentTicks = 0;

  constructor(
    readonly address: string,
    private readonly connection: Connection,
    private readonly events: LinkEvents,
  ) {
    connection.listen({
      onMessage: (text) => this.receive(text),
      onBytes: () => this.noteLife(),
      onClose: (reason) => this.drop(reason),
    });
    this.say({ type: 'hello', versions: wireVersions });
  }

  get isSilent(): boolean {
    return this.silentTicks >= silentAfterTicks;
  }

  get isGreeting(): boolean {
    return !this.isWelcomed && !this.isSilent;
  }

  get isUsable(): boolean {
    return this.isWelcomed && !this.isSilent;
  }

  calls(): PendingCall[] {
    return [...this.inFlight.values()];
  }

  /** Sends calls from the front of `queue`, in as few frames as they fit, until one is held or has no room. */
  sendFrom(queue: PendingCall[], isHeld: (call: PendingCall) => boolean): void {
    let frame: string[] = [];
    let frameBytes = 0;
    let taken = 0;
    for (const call of queue) {
      if (!this.hasRoomFor(call) || isHeld(call)) break;
      taken += 1;
      if (call.isSettled) continue;
      if (frame.length > 0 && frameBytes + call.bytes > maxFrameBytes) {
        this.connection.send(encodeBatch('calls', frame));
        frame = [];
        frameBytes = 0;
      }
      frame.push(call.text);
      frameBytes += call.bytes + 1;
      this.track(call);
    }
    if (frame.length > 0) this.connection.send(encodeBatch('calls', frame));
    queue.splice(0, taken);
  }

  /** Stops waiting for a call's reply. */
  release(call: PendingCall): void {
    call.isInFlight = false;
    this.inFlight.delete(call.id);
    this.bytesInFlight -= call.bytes;
    if (call.destination === 'poll') this.pollsInFlight -= 1;
  }

  /** Asks who leads, which also shows that the controller is alive. */
  ping(): void {
    if (this.isAsking) return;
    this.isAsking = true;
    this.say({ type: 'ping' });
  }

  tick(): void {
    if (this.inFlight.size === 0 && !this.isAsking) return;
    this.silentTicks += 1;
    if (this.silentTicks >= pingAfterTicks) this.ping();
  }

  drop(reason: string): void {
    this.end(failure('leader_unreachable', `the connection to ${this.address} ended: ${reason}`));
  }

  close(): void {
    this.connection.close('the client is done with this connection');
  }

  private end(error: Failure): void {
    this.close();
    this.events.onClose(this, error);
  }

  private hasRoomFor({ bytes, destination }: PendingCall): boolean {
    return (
      this.inFlight.size < clientLimits.callsInFlight &&
      this.bytesInFlight + bytes <= maxBytesInFlight &&
      (destination !== 'poll' || this.pollsInFlight < maxPollsInFlight)
    );
  }

  private track(call: PendingCall): void {
    call.isInFlight = true;
    // The search for a controller is over, and must not count against a later pause of a long upload.
    if (!call.hasFailed) call.troubledAt = undefined;
    this.inFlight.set(call.id, call);
    this.bytesInFlight += call.bytes;
    if (call.destination === 'poll') this.pollsInFlight += 1;
  }

  private say(message: ClientMessage): void {
    this.connection.send(JSON.stringify(message));
  }

  private noteLife(): void {
    // A slow link has pauses, and they must not add up to the end of a call's patience.
    if (this.isSilent) for (const call of this.inFlight.values()) if (!call.hasFailed) call.troubledAt = undefined;
    this.silentTicks = 0;
  }

  private receive(text: string): void {
    const message = decodeControllerMessage(text);
    this.noteLife();
    if (!message) return this.drop('a malformed message was received');
    if (message.type === 'refused') {
      return this.end({ ...message.error, message: `${this.address} answered: ${message.error.message}` });
    }
    if (message.type === 'replies') {
      for (const reply of message.replies) {
        const call = this.inFlight.get(reply.id);
        if (!call) continue;
        this.release(call);
        this.events.onReply(this, call, reply);
      }
      return;
    }
    if (message.type === 'welcome') {
      this.isWelcomed = true;
      this.events.onWelcome(message.kinds);
    }
    this.isAsking = false;
    this.fenced = message.fenced;
    this.events.onView(this, message);
  }
}
