// Parsers for the flags that describe a job, in the manner of values.ts.
import { InvalidArgumentError } from 'commander';
import { TaskIndexes } from '../../protocol/array-range.js';
import type { JobSpec, Warning } from '../../protocol/jobs.js';
import { parseSignal, type SignalName } from '../../protocol/signals.js';
import { UsageError } from '../failure.js';
import { duration, gpuCount, integer, names, nonEmpty } from './values.js';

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
  if (ids.every((id) => /^[1-9]\d{0,14}(_(0|[1-9]\d{0,14}))?$/.test(id))) return [...earlier, ...ids];
  throw new InvalidArgumentError('Give job ids, such as 12 or 12,13_4; `xce submit --quiet` prints an id alone.');
}

/** `2`, or `a100:2`. */
export function gpuRequest(text: string): { readonly gpus: number; readonly gpuType: string | undefined } {
  const colon = text.lastIndexOf(':');
  const gpus = gpuCount(text.slice(colon + 1));
  return { gpus, gpuType: colon < 0 || gpus === 0 ? undefined : nonEmpty(text.slice(0, colon)) };
}

export function signalName(text: string): SignalName {
  const signal = parseSignal(text);
  if (signal) return signal;
  throw new InvalidArgumentError('Give a signal, such as USR1, SIGTERM or 10.');
}

/** `USR1@90s`. Without a time it comes a minute before the limit. */
export function warning(text: string): Warning {
  const [signal = '', before = '60s', ...rest] = text.split('@');
  if (rest.length > 0) throw new InvalidArgumentError('Give a signal and a time, such as USR1@90s.');
  return { signal: signalName(signal), beforeMs: duration(before) };
}

export function requeueCauses(text: string, earlier: JobSpec['requeueOn'] = []): JobSpec['requeueOn'] {
  const causes = names(text).map((cause) => {
    if (cause === 'time-limit' || cause === 'worker-lost') return cause;
    if (/^\d+$/.test(cause)) return integer(1, 255)(cause);
    throw new InvalidArgumentError('Give time-limit, worker-lost or exit codes, with commas between them.');
  });
  return [...earlier, ...causes];
}

/** `12_[5-9]` stands for those tasks, and any other id for itself. */
export function idsIn(text: string): string[] {
  const [, job, range] = /^(\d+)_\[(.*)\]$/.exec(text) ?? [];
  if (range === undefined) return [text];
  const indexes = TaskIndexes.parse(range);
  if (typeof indexes === 'string') throw new UsageError(`the range in ${text} is wrong: ${indexes}`);
  return Array.from({ length: indexes.size }, (_, position) => `${job}_${indexes.at(position)}`);
}
