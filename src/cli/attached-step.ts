// A step as a command runs it: joined to this process's input, output, terminal and signals.

import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import type { Client } from '../client/client.js';
import type { RankExit, Step, StepOptions } from '../client/step.js';
import type { OutputStream } from '../protocol/output.js';
import type { TerminalSize } from '../protocol/steps.js';
import { exitCodes } from './failure.js';
import { codeOfSignal } from './waiting.js';

/** A longer line is passed on in parts, so that a rank that never ends one costs no memory. */
const maxLineBytes = 1024 * 1024;
const newline = 10;

export interface AttachOptions extends Omit<StepOptions, 'input' | 'terminal' | 'onOutput'> {
  readonly placement: readonly string[];
  /** Gives rank 0 a terminal, and the input to it alone. */
  readonly pty?: boolean;
  /** What goes before each line of a rank. */
  labelOf?(rank: number): string;
  /** Passes bytes on as they come even with several ranks. */
  readonly unbuffered?: boolean;
  /** Stops the other ranks when one fails. */
  readonly stopsOnFailure?: boolean;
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

function write(bytes: Uint8Array, stream: OutputStream): Promise<unknown> | undefined {
  return bytes.length === 0 ? undefined : new Promise((written) => process[stream].write(bytes, written));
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

/** As after `&` in an interactive shell. Reading the terminal would then suspend us, and our silence end the step. */
function isBehindTerminal(): boolean {
  if (!process.stdin.isTTY || !existsSync('/proc/self/stat')) return false;
  const [, , group, , , foreground] = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1)?.split(' ') ?? [];
  return Number(foreground) > 0 && foreground !== group;
}

/** As a shell would report it. */
export function exitCodeOfRank({ exitCode, signal }: RankExit): number {
  return exitCode ?? codeOfSignal(signal) ?? exitCodes.failedWhileWaiting;
}

/** Returns how each rank ended. A first Ctrl-C is passed on to the ranks, and a second kills them. */
export async function runAttached(client: Client, id: string, options: AttachOptions): Promise<RankExit[]> {
  const { pty, placement, labelOf, unbuffered, stopsOnFailure } = options;
  const isRaw = pty && process.stdin.isTTY;
  const isByLine = !pty && (labelOf !== undefined || (placement.length > 1 && !unbuffered));
  const buffers = new Map<string, LineBuffer>();
  function onOutput(bytes: Uint8Array, rank: number, stream: OutputStream): unknown {
    if (!isByLine) return write(bytes, stream);
    const buffer = buffers.get(`${rank} ${stream}`) ?? new LineBuffer(stream, labelOf?.(rank) ?? '');
    buffers.set(`${rank} ${stream}`, buffer);
    return write(buffer.take(bytes), stream);
  }

  const inputTo = options.inputTo ?? (pty ? [0] : isBehindTerminal() ? [] : undefined);
  const step: Step = await client.run(id, {
    ...options,
    input: inputTo?.length === 0 ? undefined : process.stdin,
    inputTo,
    terminal: pty ? terminalSize() : undefined,
    onOutput,
    onExit(exit) {
      if (stopsOnFailure && exit.exitCode !== 0) step.stop();
      options.onExit?.(exit);
    },
  });
  options.onStart?.(step);

  let interrupts = 0;
  const listeners: [NodeJS.Signals, () => void][] = [
    ['SIGINT', () => step.signal(interrupts++ === 0 ? 'SIGINT' : 'SIGKILL')],
    ['SIGTERM', () => step.stop()],
    ['SIGHUP', () => (step.signal('SIGHUP'), step.stop())],
    ['SIGWINCH', () => pty && step.resize(terminalSize())],
    // A job's signal reaches the ranks by itself, and must not end their caller.
    ['SIGUSR1', () => {}],
    ['SIGUSR2', () => {}],
  ];
  process.removeAllListeners('SIGINT');
  for (const [signal, listener] of listeners) process.on(signal, listener);
  // With nobody to read them, the ranks would otherwise run until our silence is noticed.
  let isUnread = false;
  function onUnread(): void {
    if (isUnread) return;
    isUnread = true;
    step.signal('SIGPIPE');
    step.stop();
  }
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners('error').on('error', onUnread);
  if (isRaw) enterRawMode();
  try {
    const exits = await step.ended;
    for (const buffer of buffers.values()) await write(buffer.rest(), buffer.stream);
    return exits;
  } finally {
    if (isRaw) process.stdin.setRawMode(false);
    if (inputTo?.length !== 0) process.stdin.destroy();
    for (const [signal, listener] of listeners) process.off(signal, listener);
  }
}
