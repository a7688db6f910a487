import { printable } from './printable.js';

/** Results go to stdout. Everything is escaped here, so that no caller can forget to. */
export function print(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, process.stdout.isTTY ? 2 : 0).split('\n'));
}

/** Progress and errors go to stderr. */
export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** Copies to stdout unchanged, no faster than it is read. */
export async function copyOut(chunks: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const chunk of chunks) {
    process.stdout.write(chunk);
    await drained();
  }
}

export async function drained(): Promise<void> {
  if (process.stdout.writableNeedDrain) await new Promise((resolve) => process.stdout.once('drain', resolve));
}

/** A reader that has had enough, as `head` has, is no error. */
export function exitWhenOutputFails(failureCode: number): void {
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') process.exit();
    note(`error: cannot write the output: ${error.message}`);
    process.exit(failureCode);
  });
}
