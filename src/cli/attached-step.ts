// A step as a command runs it: joined to this process's input, output, terminal and signals.

import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { isatty } from 'node:tty';
import type { Client } from '../client/client.js';
import type { RankExit, Step, StepOptions } from '../client/step.js';
import { limits } from '../protocol/limits.js';
import type { OutputStream } from '../protocol/output.js';
import type { TerminalSize } from '../protocol/steps.js';
import { exitCodes } from './failure.js';
import { outputWriter, OwnInput, type Descriptors } from './terminal/own-streams.js';
import { codeOfSignal } from './waiting.js';

/** A longer line is passed on in parts, so that a rank that never ends one costs no memory. */
const maxLineBytes = 1024 * 1024;
const newline = 10;
/** Ctrl-Z must work without a cluster too. */
const announceTimeoutMs = 2000;

export interface AttachOptions extends Omit<StepOptions, 'terminal' | 'onOutput'> {
  readonly placement: readonly string[];
  /** Gives rank 0 a terminal, and the input to it alone. */
  readonly pty?: boolean;
  /** What goes before each line of a rank. */
  labelOf?(rank: number): string;
  /** Passes bytes on as they come even with several ranks. */
  readonly unbuffered?: boolean;
  /** Stops the other ranks when one fails. */
  readonly stopsOnFailure?: boolean;
  /** Open files that take the output in place of this process's streams. */
  readonly descriptors?: Descriptors;
  onStart?(step: Step): void;
}

/** Keeps the lines of ranks whole. */
class LineBuffer {
  private partial: Buffer = Buffer.alloc(0);

  constructor(
    readonly stream: OutputStream,
    private readonly label: string,
  ) {}

  take(bytes: Uint8Array): Buffer {
    const all = Buffer.concat([this.partial, bytes]);
    const end = all.lastIndexOf(newline) + 1 || (all.length > maxLineBytes ? all.length : 0);
    this.partial = all.subarray(end);
    return this.labelled(all.subarray(0, end));
  }

  /** An unfinished last line is finished, since another rank's would run into it. */
  rest(): Buffer {
    return this.partial.length === 0 ? this.partial : this.take(Buffer.of(newline));
  }

  private labelled(lines: Buffer): Buffer {
    if (this.label === '' || lines.length === 0) return lines;
    return Buffer.from(
      lines.toString('latin1').replace(/[^\n]*\n|[^\n]+/g, (line) => this.label + line),
      'latin1',
    );
  }
}

function terminalSize(): TerminalSize {
  const { rows, columns } = process.stdout.isTTY ? process.stdout : process.stderr;
  return { rows: rows || 24, columns: columns || 80 };
}

/** Node's raw mode still turns a line feed into a new line, which would spoil a full-screen program. */
function enterRawMode(): void {
  process.stdin.setRawMode(true);
  spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
}

/** As a shell would report it. */
export function exitCodeOfRank({ exitCode, signal }: RankExit): number {
  return exitCode ?? codeOfSignal(signal) ?? exitCodes.failedWhileWaiting;
}

/** Returns how each rank ended. A first Ctrl-C is passed on to the ranks, a second kills them, and a third ends us. */
export async function runAttached(client: Client, id: string, options: AttachOptions): Promise<RankExit[]> {
  const { pty, placement, labelOf, unbuffered, stopsOnFailure, inputTo = pty ? [0] : undefined } = options;
  const isRaw = pty && process.stdin.isTTY;
  const isByLine = !pty && (labelOf !== undefined || (placement.length > 1 && !unbuffered));
  const buffers = new Map<string, LineBuffer>();
  // With nobody to read them, the ranks would otherwise run on for nothing.
  let writeFailure: NodeJS.ErrnoException | undefined;
  const write = outputWriter((error) => {
    if (writeFailure) return;
    writeFailure = error;
    step.signal('SIGPIPE');
    step.stop();
  }, options.descriptors);
  function onOutput(bytes: Uint8Array, rank: number, stream: OutputStream): unknown {
    if (!isByLine) return write(bytes, stream);
    const buffer = buffers.get(`${rank} ${stream}`) ?? new LineBuffer(stream, labelOf?.(rank) ?? '');
    buffers.set(`${rank} ${stream}`, buffer);
    return write(buffer.take(bytes), stream);
  }

  const input = inputTo?.length === 0 || options.input ? undefined : new OwnInput();
  const step: Step = await client
    .run(id, {
      ...options,
      input: options.input ?? input?.bytes,
      inputTo,
      terminal: pty ? terminalSize() : undefined,
      onOutput,
      onExit(exit) {
        if (stopsOnFailure && exit.exitCode !== 0) step.stop();
        options.onExit?.(exit);
      },
    })
    .catch((error: unknown) => {
      input?.close();
      throw error;
    });
  options.onStart?.(step);

  let interrupts = 0;
  function onInterrupt(): void {
    step.signal(interrupts++ === 0 ? 'SIGINT' : 'SIGKILL');
    if (interrupts === 2) process.off('SIGINT', onInterrupt);
  }
  /** The ranks run on, and are told to expect our silence. */
  async function suspend(): Promise<void> {
    input?.pause();
    await Promise.race([step.announceAbsence(limits.callerAbsenceMs), sleep(announceTimeoutMs, 0, { ref: false })]);
    process.kill(process.pid, 'SIGSTOP');
    void step.announceAbsence(0);
    input?.pause();
    input?.resume();
  }
  const listeners: [NodeJS.Signals, () => void][] = [
    ['SIGINT', onInterrupt],
    ['SIGTERM', () => step.stop()],
    ['SIGHUP', () => (step.signal('SIGHUP'), step.stop())],
    ['SIGWINCH', () => pty && step.resize(terminalSize())],
    // A job's signal reaches the ranks by itself, and must not end their caller.
    ['SIGUSR1', () => {}],
    ['SIGUSR2', () => {}],
  ];
  if ([0, 1, 2].some(isatty)) listeners.push(['SIGTSTP', () => void suspend()]);
  process.removeAllListeners('SIGINT');
  for (const [signal, listener] of listeners) process.on(signal, listener);
  if (isRaw) enterRawMode();
  try {
    const exits = await step.ended;
    for (const buffer of buffers.values()) await write(buffer.rest(), buffer.stream);
    // A reader that has had enough, as `head` has, is no error.
    if (writeFailure && writeFailure.code !== 'EPIPE')
      throw new Error(`cannot write the output: ${writeFailure.message}`);
    return exits;
  } finally {
    if (isRaw) process.stdin.setRawMode(false);
    input?.close();
    for (const [signal, listener] of listeners) process.off(signal, listener);
  }
}
