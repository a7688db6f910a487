// Parsers for the flags that describe a job, in the manner of values.ts.
import { InvalidArgumentError } from 'commander';
import { TaskIndexes } from '../../protocol/array-range.js';

export interface ArrayFlag {
  readonly range: string;
  readonly maxRunning: number | undefined;
}

/** `1-1000`, `1-1000:5` or `1,4,7-9`, and after a `%` how many may run at once. */
export function arrayRange(text: string): ArrayFlag {
  const [range = '', ...throttles] = text.split('%').map((piece) => piece.trim());
  const indexes = TaskIndexes.parse(range);
  if (typeof indexes === 'string') throw new InvalidArgumentError(`The range is wrong: ${indexes}.`);
  if (throttles.length === 0) return { range, maxRunning: undefined };
  if (/^[1-9]\d{0,14}$/.test(throttles.join('%'))) return { range, maxRunning: Number(throttles[0]) };
  throw new InvalidArgumentError('End with one % and how many tasks may run at once, as in 1-1000%50.');
}

/** Gathers a repeated flag of ids. An empty one is refused: it comes from a submit that failed. */
export function jobIds(text: string, earlier: readonly string[] = []): string[] {
  const ids = text.trim().split(/\s*[,:]\s*|\s+/);
  const wrong = ids.find((id) => !/^[1-9]\d{0,14}$/.test(id));
  if (wrong === undefined) return [...earlier, ...ids];
  throw new InvalidArgumentError(
    /^\d+_\d+$/.test(wrong)
      ? `${wrong} is a task, and a job can depend only on a whole array.`
      : 'Give job ids, such as 12 or 12,13; `xce submit --quiet` prints an id alone.',
  );
}
