import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../protocol/errors.js';
import { keeperVersion, receiveLines, sendLine, type FromKeeper, type ToKeeper } from '../keeper/messages.js';
import { socketPath } from '../keeper/paths.js';

const dialEveryMs = 10;
const retryAfterMs = 1000;
/** All that a keeper inherits. The worker's own environment may hold its token. */
const keeperVariables = ['HOME', 'USER', 'TMPDIR', 'LD_LIBRARY_PATH'];

export interface KeeperListener {
  /** Each connection begins with a hello. */
  onMessage(message: FromKeeper): void;
  onLoss(): void;
  /** No keeper could be started in place of one that was lost. It will be tried again. */
  onFailure(reason: string): void;
}

/** The worker's connection to its keeper. It starts a keeper whenever there is none. */
export class KeeperLink {
  private readonly directory: number;
  private socket: Socket | undefined;
  private isClosed = false;

  constructor(
    private readonly dataDir: string,
    private readonly program: string,
    private readonly listener: KeeperListener,
  ) {
    this.directory = openSync(dataDir, 'r');
  }

  get isConnected(): boolean {
    return this.socket !== undefined;
  }

  /** Resolves after the keeper's hello, or once the link is closed. Rejects if no keeper can be started. */
  async open(): Promise<void> {
    let starting: { exit?: string } | undefined;
    while (!this.isClosed && !(await this.dial())) {
      if (starting?.exit) throw new Error(`the keeper could not start: ${starting.exit}`);
      // An exit without a word means that another keeper held the lock, which may just have been leaving.
      if (!this.isClosed && (!starting || starting.exit === '')) starting = this.startKeeper();
      await sleep(dialEveryMs);
    }
  }

  send(message: ToKeeper): void {
    if (this.socket) sendLine(this.socket, message);
  }

  /** What has been sent still arrives. */
  async close(): Promise<void> {
    const { socket } = this;
    this.isClosed = true;
    if (socket)
      await Promise.race([
        new Promise((resolve) => socket.end().once('close', resolve)),
        sleep(retryAfterMs, 0, { ref: false }),
      ]);
    socket?.destroy();
    closeSync(this.directory);
  }

  private dial(): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const socket = connect(socketPath(this.directory));
      socket.on('error', () => undefined);
      socket.on('close', () => {
        resolve(false);
        if (this.socket === socket) void this.reopen();
      });
      receiveLines<FromKeeper>(socket, (message) => {
        if (message.type === 'hello') {
          if (message.version > keeperVersion) reject(new Error('a keeper of a newer release still runs jobs here'));
          if (message.version > keeperVersion || this.isClosed) return void socket.destroy();
          this.socket = socket;
          resolve(true);
        }
        if (!this.isClosed) this.listener.onMessage(message);
      });
    });
  }

  private async reopen(): Promise<void> {
    this.socket = undefined;
    if (!this.isClosed) this.listener.onLoss();
    while (!this.isClosed && !this.socket) {
      await this.open().catch(async (error: unknown) => {
        if (!this.isClosed) this.listener.onFailure(messageOf(error));
        await sleep(retryAfterMs, 0, { ref: false });
      });
    }
  }

  private startKeeper(): { exit?: string } {
    const starting: { exit?: string } = {};
    const inherited = Object.fromEntries(keeperVariables.map((name) => [name, process.env[name]]));
    const child = spawn(process.execPath, [this.program, this.dataDir], {
      cwd: '/',
      // Reading a job's memory can hang with the job, and takes one of these threads.
      env: { ...inherited, UV_THREADPOOL_SIZE: '64' },
      stdio: ['ignore', 'ignore', 'pipe'],
      detached: true,
    });
    const exited = once(child, 'exit') as Promise<[number | null, string | null]>;
    Promise.all([exited, child.stderr && text(child.stderr)]).then(
      ([[code, signal], said]) => (starting.exit = said?.trim() || (code === 0 ? '' : `it ended by ${signal ?? code}`)),
      (error: unknown) => (starting.exit = messageOf(error)),
    );
    child.unref();
    (child.stderr as Socket | null)?.unref();
    return starting;
  }
}
