// `--gpu-bind`: which of a step's GPUs on a worker each task sees.
import { limits } from '../../protocol/limits.js';

/** `place` is the task's number on its worker. */
export type Binding = (gpus: readonly number[], place: number) => readonly number[];

export const unbound: Binding = (gpus) => gpus;

/** `tasks` tasks in a row share `count` GPUs. After the last GPU comes the first again. */
export function inBlocks(tasks: number, count: number): Binding {
  return (gpus, place) => {
    const first = Math.floor(place / tasks) * count;
    return gpus.filter((_, index) => (index - (first % gpus.length) + gpus.length) % gpus.length < count);
  };
}

/** One item of the list for each task, over and over. `a*2` is `a,a`. */
function byList(list: string, item: RegExp, maskOf: (text: string) => bigint): Binding | undefined {
  const parts = list.split(',').map((part) => /^(\w+)(?:\*([1-9]\d{0,3}))?$/.exec(part) ?? []);
  if (parts.length > limits.ranksPerNode || !parts.every(([, text = '']) => item.test(text))) return undefined;
  const masks = parts.flatMap(([, text = '', times = 1]) => Array<bigint>(Number(times)).fill(maskOf(text)));
  return (gpus, place) => gpus.filter((_, index) => ((masks[place % masks.length] ?? 0n) >> BigInt(index)) & 1n);
}

const isCount = (text: string): boolean => /^[1-9]\d{0,8}$/.test(text);

const bindings = new Map<string, (value: string) => Binding | undefined>([
  ['', () => unbound],
  ['none', () => unbound],
  // A worker counts as one socket, so all its GPUs are equally close.
  ['closest', () => unbound],
  ['single', (tasks) => (isCount(tasks) ? inBlocks(Number(tasks), 1) : undefined)],
  ['per_task', (count) => (isCount(count) ? inBlocks(1, Number(count)) : undefined)],
  ['map_gpu', (list) => byList(list, /^\d{1,4}$/, (index) => 1n << BigInt(index))],
  ['mask_gpu', (list) => byList(list, /^(0x)?[\da-f]+$/, (mask) => BigInt(mask.replace(/^(0x)?/, '0x')))],
]);

export function parseBinding(text: string): Binding | undefined {
  const [, kind = '', value = ''] = /^(?:verbose(?:,|$))?([^:]*):?(.*)$/s.exec(text.toLowerCase()) ?? [];
  return bindings.get(kind)?.(value);
}
