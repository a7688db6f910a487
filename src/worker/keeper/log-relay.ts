import { close, readSync, writeFile } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { promisify } from 'node:util';
import { unless } from '../system/files.js';

/** As much as a pipe holds by default. All relays read into it, and copy out at once. */
const buffer = Buffer.allocUnsafe(64 * 1024);
/** As much as an unprivileged process can make a pipe hold. */
const maxLeftoverBytes = 1024 * 1024;

const append = promisify(writeFile);

/** Copies a job's pipe into its log, a piece at a time. A job that prints faster than the disk writes has to wait. */
export class LogRelay {
  private readonly socket: Socket;
  private writing = Promise.resolve();
  private failure: Error | undefined;
  private isFinishing = false;

  constructor(
    private readonly pipe: number,
    private readonly log: number,
  ) {
    const onread = { buffer, callback: (bytes: number): boolean => this.onRead(bytes) };
    this.socket = new Socket({ fd: pipe, readable: true, writable: false, onread } as SocketConstructorOpts);
    this.socket.on('error', (error) => (this.failure ??= error));
  }

  /** It does not wait for the pipe to close, which some process outside the job may hold. Says why output was lost. */
  async finish(): Promise<Error | undefined> {
    this.isFinishing = true;
    this.socket.pause();
    await this.writing;
    for (let total = 0; total < maxLeftoverBytes && !this.socket.destroyed;) {
      const bytes = unless(['EAGAIN'], () => readSync(this.pipe, buffer));
      if (!bytes) break;
      total += bytes;
      await this.write(bytes);
    }
    this.socket.destroy();
    close(this.log, () => undefined);
    return this.failure;
  }

  /** Returning false pauses the socket. */
  private onRead(bytes: number): boolean {
    this.writing = this.write(bytes).then(() => void (this.isFinishing || this.socket.resume()));
    return false;
  }

  /** A failure closes the pipe, so that the job learns of it at its next write. */
  private async write(bytes: number): Promise<void> {
    await append(this.log, Buffer.from(buffer.subarray(0, bytes))).catch((error: Error) => {
      this.failure ??= error;
      this.socket.destroy();
    });
  }
}
