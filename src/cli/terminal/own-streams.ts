// This process's input and output, for a command that must go on talking to the cluster whatever they do.
import { existsSync, readFileSync, write } from 'node:fs';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { OutputStream } from '../../protocol/output.js';

const retryWriteMs = 5;
/** A shell sends no signal when it brings a running command to the foreground. */
const lookAtTerminalMs = 250;

export type Descriptors = Partial<Record<OutputStream, number>>;

async function writeAll(descriptor: number, bytes: Uint8Array): Promise<void> {
  for (let at = 0; at < bytes.length;) {
    try {
      at += (await promisify(write)(descriptor, bytes.subarray(at))).bytesWritten;
    } catch (error) {
      // Any other process that shares a pipe can stop it from blocking.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      await sleep(retryWriteMs);
    }
  }
}

/**
 * Writes in order, on another thread. Node's own streams would block this one at a terminal that is stopped by Ctrl-S.
 * They also stop a pipe from blocking, which makes the writes of the script's other programs fail, so that is undone.
 */
export function outputWriter(
  onFailure: (error: Error) => void,
  descriptors: Descriptors = {},
): (bytes: Uint8Array, stream: OutputStream) => Promise<void> {
  for (const stream of [process.stdout, process.stderr])
    (stream as { _handle?: { setBlocking?(blocks: boolean): void } })._handle?.setBlocking?.(true);
  let last = Promise.resolve();
  return (bytes, stream) =>
    (last = last.then(() => writeAll(descriptors[stream] ?? process[stream].fd, bytes)).catch(onFailure));
}

/** As after `&` or `bg` in an interactive shell. */
function isBehindTerminal(): boolean {
  if (!process.stdin.isTTY || !existsSync('/proc/self/stat')) return false;
  const [, , group, , , foreground] = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1)?.split(' ') ?? [];
  return Number(foreground) > 0 && foreground !== group;
}

/** Standard input. A terminal is read only from the foreground, since a read from behind it would suspend us. */
export class OwnInput {
  readonly bytes = new PassThrough();
  private timer: NodeJS.Timeout | undefined;

  constructor() {
    process.stdin.on('error', () => this.bytes.end());
    this.resume();
  }

  resume(): void {
    if (isBehindTerminal()) this.timer = setTimeout(() => this.resume(), lookAtTerminalMs);
    else if (!process.stdin.readableEnded) process.stdin.pipe(this.bytes);
  }

  pause(): void {
    clearTimeout(this.timer);
    process.stdin.unpipe(this.bytes).pause();
  }

  close(): void {
    this.pause();
    process.stdin.destroy();
  }
}
