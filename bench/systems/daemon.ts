import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import type { CommandLine } from '../isolation.js';

/** Linux reports CPU time in hundredths of a second on every architecture. */
const microsecondsPerTick = 10_000;

/** A server process, which can be ended and started again. It sees nothing of the user's environment but PATH. */
export class Daemon {
  private static readonly running = new Set<Daemon>();
  private child: ChildProcess | undefined;
  private ended: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly commandLine: CommandLine,
    private readonly logFile: string,
    private readonly env: NodeJS.ProcessEnv = {},
  ) {}

  static async killAll(): Promise<void> {
    await Promise.all([...Daemon.running].map((daemon) => daemon.end()));
  }

  start(): this {
    const [program, ...args] = this.commandLine;
    const log = openSync(this.logFile, 'a');
    const child = spawn(program, args, { env: { PATH: process.env.PATH, ...this.env }, stdio: ['ignore', log, log] });
    closeSync(log);
    this.child = child;
    Daemon.running.add(this);
    this.ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve)).then(() => {
      Daemon.running.delete(this);
      if (child.killed) return;
      console.error(`${program} ended by itself:\n${readFileSync(this.logFile, 'utf8').slice(-2000)}`);
    });
    return this;
  }

  signal(name: NodeJS.Signals): void {
    this.child?.kill(name);
  }

  async end(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.signal(signal);
    await this.ended;
  }

  /** User and system time of all its threads. */
  cpuMicroseconds(): number {
    const stat = this.proc('stat');
    const [user, system] = stat
      .slice(stat.lastIndexOf(') ') + 2)
      .split(' ')
      .slice(11);
    return (Number(user) + Number(system)) * microsecondsPerTick;
  }

  peakRssMiB(): number {
    return Number(/VmHWM:\s+(\d+)/.exec(this.proc('status'))?.[1]) / 1024;
  }

  private proc(file: string): string {
    return readFileSync(`/proc/${this.child?.pid}/${file}`, 'utf8');
  }
}
