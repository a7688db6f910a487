// Memory, and counts of things by name.

export const mebibyte = 1024 * 1024;
const units = 'KMGTP';

/** In MiB, which a bare number is too. */
export function parseMemory(text: string): number | undefined {
  const [, digits, unit = 'M'] = /^(\d{1,12})(?:([KMGT])(?:i?B)?)?$/.exec(text.replace(/[kmgtb]/g, upper)) ?? [];
  const mebibytes = Math.ceil(Number(digits) * 1024 ** (units.indexOf(unit) - 1));
  return Number.isSafeInteger(mebibytes * mebibyte) ? mebibytes : undefined;
}

function upper(text: string): string {
  return text.toUpperCase();
}

/** In `wanted`, or else in the largest unit that loses nothing: `1500M`, `1.50G`, `64G`. */
export function formatMemory(amount: number, unit: 'K' | 'M' = 'M', wanted?: string): string {
  if (amount === 0) return '0';
  let [value, place] = [amount, units.indexOf(unit)];
  if (wanted) [value, place] = [value / 1024 ** (units.indexOf(wanted) - place), units.indexOf(wanted)];
  else
    while (value >= 1024 && value % 512 === 0 && place < units.length - 1) [value, place] = [value / 1024, place + 1];
  return `${Number.isInteger(value) ? value : value.toFixed(2)}${units[place]}`;
}

export interface Counted {
  readonly name: string;
  readonly type: string | undefined;
  readonly count: number;
}

/** `NAME[:TYPE][:COUNT]`, between commas, as in `gpu:a100:2,scratch:10G`. */
export function parseCounted(text: string): Counted[] | undefined {
  const items = (/^(none)?$/i.test(text) ? [] : text.split(',')).map((item) => {
    const [name = '', ...rest] = item.replace(/^gres[:/]/, '').split(/[:=]/);
    const [, digits, unit] = /^(\d{1,9})([kmg])?$/i.exec(rest.at(-1) ?? '') ?? [];
    const types = digits === undefined ? rest : rest.slice(0, -1);
    const count = Number(digits ?? 1) * 1024 ** (unit ? units.indexOf(upper(unit)) + 1 : 0);
    return name === '' || types.length > 1 || types[0] === '' ? undefined : { name, type: types[0], count };
  });
  return items.every((item) => item !== undefined) ? items : undefined;
}

/** `[TYPE:]COUNT`. */
export function parseGpus(text: string): Counted | undefined {
  const [gpus, ...others] = parseCounted(`gpu:${text}`) ?? [];
  return others.length === 0 ? gpus : undefined;
}

/** `2` or `2-4`. */
export function parseSpan(text: string): [least: number, most: number] | undefined {
  const [, least, most = least] = /^(\d{1,9})(?:-(\d{1,9}))?$/.exec(text) ?? [];
  return Number(least) >= 1 && Number(most) >= Number(least) ? [Number(least), Number(most)] : undefined;
}
