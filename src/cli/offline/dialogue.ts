import { createInterface } from 'node:readline';
import { note, print, printJson } from '../terminal/output.js';

export interface OfflineFlags {
  readonly json?: boolean;
  readonly yes?: boolean;
}

/** Says what is at stake, even with --yes, and throws unless the operator agrees. */
export async function confirm({ yes }: OfflineFlags, consequences: readonly string[]): Promise<void> {
  consequences.forEach(note);
  if (yes) return;
  note('Type yes to go on:');
  const reader = createInterface({ input: process.stdin });
  const answer = await reader[Symbol.asyncIterator]().next();
  reader.close();
  process.stdin.destroy();
  if (answer.done || answer.value.trim().toLowerCase() !== 'yes') {
    throw new Error('the answer was not yes, so nothing has been changed');
  }
}

export function report({ json }: OfflineFlags, value: unknown, lines: readonly string[]): void {
  if (json) printJson(value);
  else print(lines);
}
