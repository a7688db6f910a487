// The keeper's ends of a rank's pipes or terminal. No descriptor here blocks.
import { closeSync, readSync, writeSync } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { ReadStream } from 'node:tty';
import type { Cancel, Clock } from '../../ports/clock.js';
import { unless } from '../system/files.js';

/** As much as a pipe holds by default. All ranks' output is read into it, and copied out at once. */
const buffer = Buffer.allocUnsafe(64 * 1024);
/** As much as an unprivileged process can make a pipe hold. */
const maxLeftoverBytes = 1024 * 1024;
const [firstRetryMs, longestRetryMs] = [1, 50];
const endOfFileKey = Buffer.of(4);
const repeatEndOfFileMs = 500;

/** Passes on what a rank prints. While it is paused, the rank has to wait. */
export class RankOutput {
  private readonly socket: Socket;

  /** Takes over the descriptor. `pass` must copy the bytes, and returns false to pause. */
  constructor(
    private readonly descriptor: number,
    isTerminal: boolean,
    private readonly pass: (bytes: Buffer) => boolean,
  ) {
    const onread = { buffer, callback: (bytes: number): boolean => pass(buffer.subarray(0, bytes)) };
    this.socket = isTerminal
      ? new ReadStream(descriptor, { onread } as SocketConstructorOpts)
      : new Socket({ fd: descriptor, readable: true, writable: false, onread } as SocketConstructorOpts);
    this.socket.on('error', () => undefined).resume();
  }

  resume(): void {
    if (!this.socket.destroyed) this.socket.resume();
  }

  /** Passes on what is left. It does not wait for the pipe to close, which some process outside the step may hold. */
  finish(): void {
    for (let total = 0; total < maxLeftoverBytes && !this.socket.destroyed;) {
      const bytes = unless(['EAGAIN', 'EIO'], () => readSync(this.descriptor, buffer));
      if (!bytes) break;
      total += bytes;
      this.pass(buffer.subarray(0, bytes));
    }
    this.socket.destroy();
  }
}

/** Feeds a rank no faster than it reads. It polls for room, since Node's own writes to a terminal block. */
export class RankInput {
  /** Null once it is closed. */
  unreadBytes: number | null = 0;
  private readonly queue: Uint8Array[] = [];
  private hasEnded = false;
  private end: { readonly descriptor: number; readonly isTerminal: boolean } | undefined;
  private cancelRetry: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly onChange: () => void,
  ) {}

  /** Takes over the descriptor. Until then, input waits here. */
  connect(descriptor: number, isTerminal: boolean): void {
    if (this.unreadBytes === null) return closeSync(descriptor);
    this.end = { descriptor, isTerminal };
    this.flush();
  }

  write(bytes: Uint8Array, isEnd: boolean): void {
    if (this.unreadBytes === null) return;
    this.unreadBytes += bytes.length;
    if (bytes.length > 0) this.queue.push(bytes);
    this.hasEnded = isEnd;
    this.flush();
  }

  close(): void {
    if (this.unreadBytes === null) return;
    this.unreadBytes = null;
    this.queue.length = 0;
    this.cancelRetry?.();
    if (this.end) closeSync(this.end.descriptor);
    this.onChange();
  }

  private flush(retryMs = firstRetryMs): void {
    const { end, queue, unreadBytes: before } = this;
    this.cancelRetry?.();
    if (!end || before === null) return;
    let written = 0;
    try {
      for (let bytes; (bytes = queue[0]);) {
        const count = writeSync(end.descriptor, bytes);
        written += count;
        if (count === bytes.length) queue.shift();
        else queue[0] = bytes.subarray(count);
      }
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') return this.close();
    }
    this.unreadBytes = before - written;
    if (written > 0) this.onChange();
    const nextMs = written > 0 ? firstRetryMs : Math.min(2 * retryMs, longestRetryMs);
    if (queue.length > 0) this.cancelRetry = this.clock.after(nextMs, () => this.flush(nextMs));
    else if (this.hasEnded && !end.isTerminal) this.close();
    // A terminal's input has no end, but only a key for it, which is lost if the rank then changes the terminal's mode.
    else if (this.hasEnded)
      this.cancelRetry = this.clock.after(repeatEndOfFileMs, () => this.write(endOfFileKey, true));
  }
}
