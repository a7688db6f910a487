// Parsers for the values of flags. Commander names the flag and the value; each message says what was wanted.
import { InvalidArgumentError } from 'commander';
import type { PeerAddress } from '../../actors/consensus/contract.js';
import { maxPort, parseAddress, type Endpoint } from '../../protocol/address.js';
import { limits } from '../../protocol/limits.js';
import { durationAdvice, parseDuration } from './duration.js';
import { parseSize, sizeAdvice } from './size.js';

export function integer(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = /^-?\d+$/.test(text) ? Number(text) : NaN;
    if (value >= min && value <= max) return value;
    const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
    throw new InvalidArgumentError(`Give a whole number ${range}.`);
  };
}

export const cpuCount = integer(1, limits.cpus);
export const gpuCount = integer(0, limits.gpus);
export const priority = integer(-limits.priority, limits.priority);
export const portNumber = integer(1, maxPort);

/** For a limit that can be lifted. It gives a word, since Commander takes null for no value. */
export function orNone<Value>(parse: (text: string) => Value): (text: string) => Value | 'none' {
  return (text) => (/^(none|unlimited|infinite)$/i.test(text) ? 'none' : parse(text));
}

export function lifted<Value>(limit: Value | 'none' | undefined): Value | null | undefined {
  return limit === 'none' ? null : limit;
}

export function size(text: string): number {
  const bytes = parseSize(text);
  if (bytes === undefined) throw new InvalidArgumentError(sizeAdvice(text));
  return bytes;
}

export function positiveSize(text: string): number {
  const bytes = size(text);
  if (bytes === 0) throw new InvalidArgumentError('Give a size above zero, or leave the flag out.');
  return bytes;
}

export function duration(text: string): number {
  const durationMs = parseDuration(text);
  if (durationMs === undefined) throw new InvalidArgumentError(durationAdvice(text));
  return durationMs;
}

export function positiveDuration(text: string): number {
  const durationMs = duration(text);
  if (durationMs === 0) throw new InvalidArgumentError('Give a duration of at least 1ms.');
  return durationMs;
}

/** An unset shell variable must not turn into the current directory, or into no key at all. */
export function nonEmpty(text: string): string {
  if (text === '') throw new InvalidArgumentError('It must not be empty.');
  return text;
}

/** A shell leaves `~` as it is in quotes and after `=`, and a folder of that name invites `rm -r ~`. */
export function pathName(text: string): string {
  if (/^~(\/|$)/.test(text)) throw new InvalidArgumentError('The shell has not expanded the ~: write $HOME instead.');
  return nonEmpty(text);
}

/** Gathers a repeated flag that names a file. */
export function pathNames(text: string, earlier: string[] = []): string[] {
  return [...earlier, pathName(text)];
}

/** For a filter, where a repeat would seem to add to the first and really replace it. */
export function once(text: string, earlier?: string): string {
  if (earlier !== undefined) throw new InvalidArgumentError('Give this filter only once.');
  return nonEmpty(text);
}

/** Gathers a list that may have commas, in a flag that may be repeated. */
export function names(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => nonEmpty(name.trim()))];
}

export function someOf<Choice extends string>(
  choices: readonly Choice[],
): (text: string, earlier?: readonly Choice[]) => Choice[] {
  return (text, earlier) => {
    const given = names(text, earlier) as Choice[];
    if (given.every((one) => choices.includes(one))) return [...new Set(given)];
    throw new InvalidArgumentError(`Give one of ${choices.join(', ')}, or several with commas between them.`);
  };
}

export function endpoint(text: string): Endpoint {
  const parsed = parseAddress(text);
  if (parsed) return parsed;
  throw new InvalidArgumentError(`Give HOST:PORT, such as 127.0.0.1:7401, with a port from 1 to ${maxPort}.`);
}

export function address(text: string): string {
  endpoint(text);
  return text;
}

export function addresses(text: string): string[] {
  return text.split(',').map((item) => address(item.trim()));
}

export function peers(text: string): PeerAddress[] {
  const list = text.split(',').map((item) => {
    const [, name, location] = /^([^=]+)=(.+)$/.exec(item.trim()) ?? [];
    if (!name || !location) throw new InvalidArgumentError('Give NAME=HOST:PORT for each, separated by commas.');
    return { name, address: address(location) };
  });
  for (const field of ['name', 'address'] as const) {
    const repeat = list.find((peer, index) => list.findIndex((other) => other[field] === peer[field]) < index);
    if (repeat) throw new InvalidArgumentError(`The ${field} ${repeat[field]} is listed twice.`);
  }
  return list;
}

/** Gathers a repeated NAME=VALUE flag. */
export function variables(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const split = text.indexOf('=');
  if (split < 1) throw new InvalidArgumentError('Give NAME=VALUE.');
  return { ...earlier, [text.slice(0, split)]: text.slice(split + 1) };
}

/** Gathers a repeated NAME=COUNT flag. */
export function resourceCounts(text: string, earlier: Record<string, number> = {}): Record<string, number> {
  const [, name, count = ''] = /^([^=]+)=(.*)$/.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('Give NAME=COUNT, such as licence=2.');
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`The resource ${name} is given twice.`);
  return { ...earlier, [name]: integer(0)(count) };
}
