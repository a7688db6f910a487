import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import type { Logger } from '../../ports/logger.js';
import { messageOf } from '../../protocol/errors.js';

const restartDelayMs = 1000;
const stopGraceMs = 5000;

/** One daemon of the dev cluster, started again whenever it dies. */
export class Daemon {
  /** How many times it has died. */
  deaths = 0;
  private running: ChildProcess | undefined;
  private restart: NodeJS.Timeout | undefined;
  private isStopping = false;

  constructor(
    readonly name: string,
    private readonly commandLine: readonly string[],
    readonly logFile: string,
    private readonly logger: Logger,
  ) {
    this.start();
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    clearTimeout(this.restart);
    const child = this.running;
    if (!child) return;
    child.stdin?.destroy();
    child.kill('SIGCONT');
    const overdue = setTimeout(() => child.kill('SIGKILL'), stopGraceMs);
    await once(child, 'exit');
    clearTimeout(overdue);
  }

  private start(): void {
    const log = openSync(this.logFile, 'a', 0o600);
    // Its own process group keeps the terminal's Ctrl-C from it; the tether stops it however we end.
    const child = spawn(process.execPath, [process.argv[1] ?? '', ...this.commandLine, '--tethered'], {
      detached: true,
      // The user's CA is for some other cluster; this one has no TLS.
      env: { ...process.env, XCE_TLS_CA: undefined },
      stdio: ['pipe', log, log],
    });
    closeSync(log);
    this.running = child;
    child.on('spawn', () => this.logger.info({ child: this.name, childPid: child.pid }, `started ${this.name}`));
    child.on('error', (error) => this.died(messageOf(error)));
    child.on('exit', (code, signal) => this.died(signal ?? `exit code ${code}`));
  }

  private died(cause: string): void {
    this.running = undefined;
    if (this.isStopping) return;
    this.deaths++;
    this.logger.warn({ child: this.name }, `${this.name} died (${cause}); its log is ${this.logFile}`);
    this.restart = setTimeout(() => this.start(), restartDelayMs);
  }
}
