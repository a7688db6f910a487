import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import type { Connection, Listener } from '../ports/network.js';
import { PacedSender } from './paced-sender.js';

const defaultPingEveryMs = 2000;
/** Silence is counted in ticks, not measured, so a stall of our own event loop costs the other end only one. */
const maxSilentTicks = 10;
/** How long a closing socket has to deliver what was sent. */
const lingerMs = 1000;
/** How often the sender of a message that is slow to arrive hears that it is getting through. */
const keepaliveEveryMs = 100;
/** Tells a keepalive from the answer to a ping. */
const keepalivePayload = Buffer.from('receipt');
const maxReasonBytes = 123;
const normalClosure = 1000;

/** Cuts between characters, since the other end refuses a reason that is not UTF-8. */
function fitReason(reason: string): Buffer {
  const bytes = Buffer.alloc(maxReasonBytes);
  return bytes.subarray(0, bytes.write(reason));
}

/** A listener that decodes messages itself. They are valid UTF-8. */
export interface ByteListener extends Omit<Listener, 'onMessage'> {
  onMessage(bytes: Buffer): void;
}

export interface SocketRules {
  /** Unsent bytes past which the other end is given up on. */
  readonly sendBufferBytes: number;
  /** A message to send as a keepalive, in place of a pong. */
  readonly keepalive?: string;
  readonly pingEveryMs?: number;
  readonly gathers?: boolean;
}

/**
 * An open WebSocket as a `Connection`. ws has already turned Nagle's algorithm off.
 *
 * A large message holds up every ping and pong behind it. So its receiver counts each byte as life, and sends
 * keepalives, from which its sender learns the same. The listener's `onBytes` hears of both, but not of routine pings
 * and pongs, which would make an idle owner at the other end look busy.
 */
export class SocketConnection implements Connection {
  private readonly sender: PacedSender;
  private listener: ByteListener | undefined;
  private isOpen = true;
  private silentTicks = 0;
  private timer: NodeJS.Timeout;
  private keepaliveTimer: NodeJS.Timeout | undefined;
  /** Whether the latest bytes completed no message, ping or pong. */
  private isMidMessage = false;
  /** Settles when the socket is gone. */
  readonly closed: Promise<void>;

  constructor(
    private readonly socket: WebSocket,
    stream: Duplex,
    private readonly rules: SocketRules,
  ) {
    this.sender = new PacedSender(socket, stream, rules.gathers);
    this.timer = setInterval(() => this.tick(), rules.pingEveryMs ?? defaultPingEveryMs).unref();
    // ws parses the bytes between these two listeners.
    stream.prependListener('data', () => (this.isMidMessage = true));
    stream.on('data', () => this.noteBytes());
    socket.on('message', (data: Buffer, isBinary) => {
      this.isMidMessage = false;
      if (isBinary) this.end('a binary message was received');
      else if (this.isOpen) this.listener?.onMessage(data);
    });
    socket.on('ping', () => (this.isMidMessage = false));
    socket.on('pong', (payload) => {
      this.isMidMessage = false;
      if (this.isOpen && payload.equals(keepalivePayload)) this.listener?.onBytes?.();
    });
    socket.on('error', (error) => this.end(error.message));
    this.closed = new Promise((resolve) => {
      socket.on('close', (_code, reason) => {
        this.end(reason.toString() || 'the connection was lost');
        clearTimeout(this.timer);
        resolve();
      });
    });
  }

  listen(listener: Listener): void {
    this.listener = {
      onMessage: (bytes) => listener.onMessage(bytes.toString()),
      onBytes: () => listener.onBytes?.(),
      onClose: (reason) => listener.onClose(reason),
    };
  }

  listenToBytes(listener: ByteListener): void {
    this.listener = listener;
  }

  send(text: string): void {
    if (!this.isOpen) return;
    this.sender.send(text);
    const { sendBufferBytes } = this.rules;
    if (this.sender.unsentBytes > sendBufferBytes)
      this.abandon(`over ${sendBufferBytes} bytes were waiting to be sent`);
  }

  /** Stops reading, so that the sender's buffers fill rather than ours. */
  pause(): void {
    this.socket.pause();
    this.keepAliveSoon();
  }

  resume(): void {
    if (this.socket.isPaused) this.socket.resume();
  }

  close(reason: string): void {
    this.listener = undefined;
    this.end(reason);
  }

  /** Closes from below: unlike after `close`, the listener is told. */
  end(reason: string): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    clearInterval(this.timer);
    clearTimeout(this.keepaliveTimer);
    this.timer = setTimeout(() => this.socket.terminate(), lingerMs);
    this.sender.sendRest();
    this.socket.close(normalClosure, fitReason(reason));
    process.nextTick(() => this.listener?.onClose(reason));
  }

  private abandon(reason: string): void {
    this.socket.terminate();
    this.end(reason);
  }

  private noteBytes(): void {
    this.silentTicks = 0;
    if (!this.isOpen || !this.isMidMessage) return;
    this.keepAliveSoon();
    this.listener?.onBytes?.();
  }

  private keepAliveSoon(): void {
    if (this.isOpen) this.keepaliveTimer ??= setTimeout(() => this.maybeSendKeepalive(), keepaliveEveryMs);
  }

  private maybeSendKeepalive(): void {
    this.keepaliveTimer = undefined;
    // While we do not read, no ping is answered, and a sender would take that for our death and send it all again.
    if (this.socket.isPaused) this.keepAliveSoon();
    else if (!this.isMidMessage) return;
    if (this.rules.keepalive === undefined) this.socket.pong(keepalivePayload);
    else this.send(this.rules.keepalive);
  }

  private tick(): void {
    // While we do not read, the other end is not the silent one.
    this.silentTicks = this.socket.isPaused ? 0 : this.silentTicks + 1;
    if (this.silentTicks > maxSilentTicks) this.abandon(`${maxSilentTicks} pings went unanswered`);
    else this.socket.ping();
  }
}
