// Lists that are written with ranges: hosts, the indexes of an array, and job ids.
import { limits } from '../../protocol/limits.js';

const maxHosts = 100_000;

/** Splits at commas and spaces that are not in brackets. */
function itemsOf(text: string): string[] | undefined {
  const items = text.match(/(?:[^\s,[\]]|\[[^[\]]*\])+/g) ?? [];
  const bracketsIn = (some: string): number => some.replace(/[^[\]]/g, '').length;
  return bracketsIn(items.join()) === bracketsIn(text) ? items : undefined;
}

/** Runs of numbers in which each follows the one before. */
function runsOf<Item>(items: readonly Item[], follows: (item: Item, before: Item) => boolean): [Item, Item][] {
  const runs: [Item, Item][] = [];
  for (const item of items) {
    const run = runs.at(-1);
    if (run && follows(item, run[1])) run[1] = item;
    else runs.push([item, item]);
  }
  return runs;
}

const spanText = <Item>([first, last]: [Item, Item]): string => (first === last ? `${first}` : `${first}-${last}`);

/** `01-03,7`, with the zeros kept. */
function expandNumbers(ranges: string): string[] | undefined {
  const numbers: string[] = [];
  for (const range of ranges.split(',')) {
    const [, first = '', last = first] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(range) ?? [];
    const count = Number(last) - Number(first) + 1;
    if (first === '' || count < 1 || numbers.length + count > maxHosts) return undefined;
    for (let step = 0; step < count; step++) numbers.push(String(Number(first) + step).padStart(first.length, '0'));
  }
  return numbers;
}

/** `gpu[01-03,7],rack[1-2]n[1-2]`. */
export function expandHosts(text: string): string[] | undefined {
  const items = itemsOf(text);
  let hosts: string[] = [];
  for (const item of items ?? []) {
    let names = [''];
    for (const [index, piece] of item.split(/[[\]]/).entries()) {
      const endings = index % 2 === 0 ? [piece] : expandNumbers(piece);
      if (!endings || hosts.length + names.length * endings.length > maxHosts) return undefined;
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
    hosts = hosts.concat(names);
  }
  return items && hosts;
}

/** Keeps their order. */
export function compressHosts(hosts: readonly string[]): string {
  if (hosts.length < 2) return hosts.join();
  const groups: { stem: string; numbers: string[] }[] = [];
  for (const host of hosts) {
    const [, stem = '', number] = /^(.*?)(\d{1,15})?$/s.exec(host) ?? [];
    const group = groups.at(-1);
    if (number !== undefined && group?.stem === stem && group.numbers.length > 0) group.numbers.push(number);
    else groups.push({ stem, numbers: number === undefined ? [] : [number] });
  }
  const follows = (number: string, before: string): boolean =>
    number === String(Number(before) + 1).padStart(before.length, '0');
  return groups
    .map(({ stem, numbers }) =>
      numbers.length < 2 ? stem + numbers.join() : `${stem}[${runsOf(numbers, follows).map(spanText).join()}]`,
    )
    .join();
}

/** Sorts `n2` before `n10`. */
export function naturalKey(text: string): string {
  return text.replace(/\d+/g, (digits) => digits.padStart(16, '0'));
}

export function compare<Key extends string | number>(a: Key, b: Key): number {
  return a < b ? -1 : Number(a > b);
}

export function sortHosts(hosts: readonly string[]): string[] {
  return hosts.toSorted((a, b) => compare(naturalKey(a), naturalKey(b)));
}

/** `1-9:2,4`, whose parts may overlap. Gives each index once, in order. */
export function expandIndexes(text: string): number[] | undefined {
  const indexes: number[] = [];
  for (const part of text.split(',')) {
    const [, from, to = from, by = 1] = /^(\d{1,12})(?:-(\d{1,12})(?::(\d{1,12}))?)?$/.exec(part.trim()) ?? [];
    const [first, last, step] = [Number(from), Number(to), Number(by)];
    if (!(last >= first && indexes.length + (last - first) / step < limits.tasks)) return undefined;
    for (let index = first; index <= last; index += step) indexes.push(index);
  }
  return indexes.sort((a, b) => a - b).filter((index, place) => index !== indexes[place - 1]);
}

export function compressIndexes(sorted: readonly number[]): string {
  return runsOf(sorted, (index, before) => index === before + 1)
    .map(spanText)
    .join();
}

/** `2(x3),1`, as SLURM_TASKS_PER_NODE has it. */
export function compressCounts(counts: readonly number[]): string {
  return runsOf([...counts.keys()], (place, before) => counts[place] === counts[before])
    .map(([first, last]) => `${counts[first]}${last > first ? `(x${last - first + 1})` : ''}`)
    .join();
}

/** `12,13_4,14_[1-3]`, as single jobs and tasks. A throttle, as squeue prints it, may be left on. */
export function expandJobIds(text: string): string[] | undefined {
  const lists = itemsOf(text)?.map((item) => {
    const [, job, task, range] = /^0*([1-9]\d{0,14})(?:_(?:(\d{1,12})|\[([^%]*)(?:%\d+)?\]|\*))?$/.exec(item) ?? [];
    const tasks = task ?? range;
    return job && (tasks === undefined ? [job] : expandIndexes(tasks)?.map((index) => `${job}_${index}`));
  });
  return lists?.every((ids) => Array.isArray(ids)) ? lists.flat() : undefined;
}
