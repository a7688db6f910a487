import { closeSync, readSync, writeFile } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { promisify } from 'node:util';
import type { Cancel, Clock } from '../../ports/clock.js';
import { unless } from '../system/files.js';

/** As much as a pipe holds by default. All relays read into it, and copy out at once. */
const buffer = Buffer.allocUnsafe(64 * 1024);
/** As much as an unprivileged process can make a pipe hold. */
const maxLeftoverBytes = 1024 * 1024;

/** Until then the pipe itself holds the output, which is all that a tiny job needs. */
const watchAfterMs = 15;

const append = promisify(writeFile);

/** Copies a job's pipe into its log, a piece at a time. A job that prints faster than the disk writes has to wait. */
export class LogRelay {
  private socket: Socket | undefined;
  private readonly cancelWatch: Cancel;
  private writing: Promise<void> | undefined;
  private failure: Error | undefined;
  private isFinishing = false;

  /** Takes over both descriptors. The pipe must not block. */
  constructor(
    private readonly pipe: number,
    private readonly log: number,
    clock: Clock,
    isPrompt: boolean,
  ) {
    this.cancelWatch = clock.after(isPrompt ? 0 : watchAfterMs, () => this.watch());
  }

  /** It does not wait for the pipe to close, which some process outside the job may hold. Says why output was lost. */
  async finish(): Promise<Error | undefined> {
    this.isFinishing = true;
    this.cancelWatch();
    this.socket?.pause();
    await this.writing;
    for (let total = 0; total < maxLeftoverBytes && !this.failure && !this.socket?.destroyed;) {
      const bytes = unless(['EAGAIN'], () => readSync(this.pipe, buffer));
      if (!bytes) break;
      total += bytes;
      await this.write(bytes);
    }
    if (this.socket) this.socket.destroy();
    else closeSync(this.pipe);
    try {
      closeSync(this.log);
    } catch (error) {
      this.failure ??= error as Error;
    }
    return this.failure;
  }

  private watch(): void {
    const onread = { buffer, callback: (bytes: number): boolean => this.onRead(bytes) };
    this.socket = new Socket({ fd: this.pipe, readable: true, writable: false, onread } as SocketConstructorOpts);
    this.socket.on('error', (error) => (this.failure ??= error));
  }

  /** Returning false pauses the socket. */
  private onRead(bytes: number): boolean {
    this.writing = this.write(bytes).then(() => void (this.isFinishing || this.socket?.resume()));
    return false;
  }

  /** A failure closes the pipe, so that the job learns of it at its next write. */
  private async write(bytes: number): Promise<void> {
    await append(this.log, Buffer.from(buffer.subarray(0, bytes))).catch((error: Error) => {
      this.failure ??= error;
      this.socket?.destroy();
    });
  }
}
