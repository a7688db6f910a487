import { limits } from '../../protocol/limits.js';
import { UsageError } from '../failure.js';
import { readTextFile } from './text-file.js';

export function readScript(path: string): string {
  const script = readTextFile(path, 'script');
  if (script.trim() === '') throw new UsageError(`the script ${path} is empty`);
  // After a blank line the kernel would not see the #!, and a shell would be given another language.
  return script.trimStart().startsWith('#!') ? script.trimStart() : script;
}

/** The lines that are not blank, each as it was written. */
export function readLines(path: string): string[] {
  const text = readTextFile(path, '--each-line file', limits.linesRequestBytes);
  // Files that were joined bring their byte order marks with them.
  const lines = text.split(/\n\ufeff?/).filter((line) => line.trim() !== '');
  if (lines.length === 0) throw new UsageError(`the --each-line file ${path} has no lines, so there is nothing to run`);
  if (lines.length > limits.tasks) {
    throw new UsageError(`an array has at most ${limits.tasks} tasks, and ${path} has ${lines.length} lines; split it`);
  }
  return lines;
}
