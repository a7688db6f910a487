import type { WebSocket } from 'ws';
import type { Connection, Listener } from '../ports/network.js';

const defaultPingEveryMs = 2000;
/** Silence is counted in ticks, not measured, so a stall of our own event loop costs the other end only one. */
const maxSilentTicks = 10;
/** How long a closing socket has to deliver what was sent. */
const lingerMs = 1000;
const maxReasonBytes = 123;
const normalClosure = 1000;

/** Cuts between characters, since the other end refuses a reason that is not UTF-8. */
function fitReason(reason: string): Buffer {
  const bytes = Buffer.alloc(maxReasonBytes);
  return bytes.subarray(0, bytes.write(reason));
}

/** An open WebSocket as a `Connection`. ws has already turned Nagle's algorithm off. */
export class SocketConnection implements Connection {
  private listener: Listener | undefined;
  private isOpen = true;
  private silentTicks = 0;
  private timer: NodeJS.Timeout;
  /** Settles when the socket is gone. */
  readonly closed: Promise<void>;

  constructor(
    private readonly socket: WebSocket,
    private readonly sendBufferBytes: number,
    pingEveryMs: number = defaultPingEveryMs,
  ) {
    this.timer = setInterval(() => this.tick(), pingEveryMs).unref();
    socket.on('message', (data: Buffer, isBinary) => {
      this.silentTicks = 0;
      if (isBinary) this.end('a binary message was received');
      else if (this.isOpen) this.listener?.onMessage(data.toString());
    });
    socket.on('pong', () => (this.silentTicks = 0));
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
    this.listener = listener;
  }

  send(text: string): void {
    if (!this.isOpen) return;
    this.socket.send(text);
    if (this.socket.bufferedAmount > this.sendBufferBytes) {
      this.abandon(`over ${this.sendBufferBytes} bytes were waiting to be sent`);
    }
  }

  /** Stops reading, so that the sender's buffers fill rather than ours. */
  pause(): void {
    this.socket.pause();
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
    this.timer = setTimeout(() => this.socket.terminate(), lingerMs);
    this.socket.close(normalClosure, fitReason(reason));
    process.nextTick(() => this.listener?.onClose(reason));
  }

  private abandon(reason: string): void {
    this.end(reason);
    this.socket.terminate();
  }

  private tick(): void {
    // While we do not read, the other end is not the silent one.
    this.silentTicks = this.socket.isPaused ? 0 : this.silentTicks + 1;
    if (this.silentTicks > maxSilentTicks) this.abandon(`${maxSilentTicks} pings went unanswered`);
    else this.socket.ping();
  }
}
