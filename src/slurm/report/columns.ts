// Tables whose columns the user chooses: by letter (`-o '%.8i'`), by name (`-O JobID:.8`), or as sacct does (`JobID%8`).
import { printable } from '../../cli/terminal/output.js';
import { compare, naturalKey } from '../syntax/lists.js';

type Value = string | number;

/** `names` has a letter, long names, or both, between spaces. `order` is for a value that does not sort as its text. */
export type Field<Row> = readonly [
  names: string,
  title: string,
  value: (row: Row) => Value,
  order?: (row: Row) => number,
  isNeverCut?: true,
];

export interface Column<Row> {
  readonly field: Field<Row>;
  /** Zero is as wide as the value. */
  readonly width: number;
  readonly isRight: boolean;
  readonly suffix: string;
}

const maxWidth = 10_000;
const widthOf = (digits: string): number => Math.min(Number(digits), maxWidth);

export function fieldNamed<Row>(fields: readonly Field<Row>[], name: string): Field<Row> {
  const matches = (known: string): boolean =>
    name.length === 1 ? known === name : known.toLowerCase() === name.toLowerCase();
  const field = fields.find(([names]) => names.split(' ').some(matches));
  if (!field) throw new Error(`Invalid format specification: ${name}`);
  return field;
}

const plainColumn = <Row>(field: Field<Row>, suffix = ''): Column<Row> => ({ field, width: 0, isRight: false, suffix });

/** `%[.][WIDTH]LETTER`, among any text. */
export function columnsByLetter<Row>(fields: readonly Field<Row>[], format: string): Column<Row>[] {
  if (format === '%all') {
    // The small letters come first.
    const keyOf = ([names]: Field<Row>): string => `${Number(names < 'a')}${names}`;
    const lettered = fields.filter(([names]) => /^\w( |$)/.test(names)).sort((a, b) => compare(keyOf(a), keyOf(b)));
    return lettered.map((field, place) => plainColumn(field, place < lettered.length - 1 ? '|' : ''));
  }
  const text = (suffix: string): Column<Row> => plainColumn(['', '', () => ''], suffix);
  return [...format.matchAll(/%([.-]?)(\d*)(.?)([^%]*)|[^%]+/gs)].map(
    ([whole, side, digits = '', letter, suffix = '']) => {
      if (letter === undefined) return text(whole);
      if (letter === '%') return text(`%${suffix}`);
      return { field: fieldNamed(fields, letter || '%'), width: widthOf(digits), isRight: side === '.', suffix };
    },
  );
}

/** `NAME[:[.][WIDTH][SUFFIX]]`, between commas. */
export function columnsByName<Row>(fields: readonly Field<Row>[], format: string): Column<Row>[] {
  if (format.toLowerCase() === 'all') return columnsByLetter(fields, '%all');
  return format
    .split(',')
    .filter(Boolean)
    .map((item) => {
      const [, name = '', side, digits = '20', suffix = ''] = /^([^:]*)(?::(\.?)(\d*)(.*))?$/s.exec(item) ?? [];
      return { field: fieldNamed(fields, name.trim()), width: widthOf(digits), isRight: side === '.', suffix };
    });
}

function padded(text: string, width: number, isRight: boolean): string {
  return isRight ? text.padStart(width) : text.padEnd(width);
}

/** Most rows of a long list say what the row above says, so `convert` is asked only when the value changes. */
function eachOf<Row, Result>(
  rows: readonly Row[],
  valueOf: (row: Row) => Value,
  convert: (value: Value) => Result,
): Result[] {
  let last: { value: Value; result: Result } | undefined;
  return rows.map((row) => {
    const value = valueOf(row);
    if (last?.value !== value) last = { value, result: convert(value) };
    return last.result;
  });
}

export function tableLines<Row>(columns: readonly Column<Row>[], rows: readonly Row[], hasHeader: boolean): string[] {
  const cell = ({ width, isRight, suffix }: Column<Row>, text: string, isNeverCut = false): string =>
    padded(width === 0 || isNeverCut ? text : text.slice(0, width), width, isRight) + suffix;
  const cells = columns.map((column) => {
    const [, , valueOf, , isNeverCut] = column.field;
    return eachOf(rows, valueOf, (value) => cell(column, printable(String(value)), isNeverCut));
  });
  const lines = rows.map((_, place) => cells.map((texts) => texts[place]).join(''));
  return hasHeader ? [columns.map((column) => cell(column, column.field[1])).join('')].concat(lines) : lines;
}

/** `-P,+i`: by each field in turn, and downwards after a minus. */
export function sortOrder<Row>(
  fields: readonly Field<Row>[],
  keys: readonly string[],
): { field: Field<Row>; sign: number }[] {
  return keys.map((key) => ({
    field: fieldNamed(fields, key.replace(/^[+-]/, '')),
    sign: key.startsWith('-') ? -1 : 1,
  }));
}

export function sorted<Row>(rows: readonly Row[], order: ReturnType<typeof sortOrder<Row>>): Row[] {
  const criteria = order.map(({ field: [, , value, number], sign }) => ({
    sign,
    keys: eachOf(rows, number ?? value, (key) => (typeof key === 'number' ? key : naturalKey(key))),
  }));
  const telling = criteria.filter(({ keys }) => keys.some((key) => key !== keys[0]));
  function comparePlaces(a: number, b: number): number {
    const criterion = telling.find(({ keys }) => keys[a] !== keys[b]);
    return criterion ? criterion.sign * compare(criterion.keys[a] ?? 0, criterion.keys[b] ?? 0) : 0;
  }
  return [...rows.keys()].sort(comparePlaces).map((place) => rows[place] as Row);
}

/** A field of sacct or sacctmgr. A negative width is flush left. */
export type LedgerField<Row> = readonly [title: string, width: number, value: (row: Row) => Value, aliases?: string];

/** `NAME[%WIDTH]`, where any start of a name will do, and the table's first match wins. */
export function ledgerColumns<Row>(fields: readonly LedgerField<Row>[], items: readonly string[]): LedgerField<Row>[] {
  return items.flatMap((item) => {
    const [, name = '', digits] = /^([^%]+)(?:%(-?\d{1,4}))?$/.exec(item.trim().toLowerCase()) ?? [];
    const namesOf = ([title, , , aliases = '']: LedgerField<Row>): string[] =>
      `${title.replace(' ', '')} ${aliases}`.toLowerCase().split(' ');
    const field =
      fields.find((each) => namesOf(each).includes(name)) ??
      fields.find((each) => namesOf(each).some((known) => known.startsWith(name)));
    const chosen = name === 'all' ? fields : field && [field];
    if (!chosen || name === '') throw new Error(`Invalid field requested: "${item}"`);
    return chosen.map(([title, width, value]) => [title, Number(digits ?? width), value] as const);
  });
}

export interface LedgerStyle {
  readonly hasHeader: boolean;
  /** With this, values are neither padded nor cut. */
  readonly delimiter: string | undefined;
  readonly endsWithDelimiter: boolean;
}

export function ledgerLines<Row>(
  columns: readonly LedgerField<Row>[],
  rows: readonly Row[],
  style: LedgerStyle,
): string[] {
  const { hasHeader, delimiter, endsWithDelimiter } = style;
  function line(textOf: (column: LedgerField<Row>, width: number) => string): string {
    const cells = columns.map((column) => {
      const [text, width] = [textOf(column, Math.abs(column[1])), Math.abs(column[1])];
      if (delimiter !== undefined) return text;
      return `${padded(width > 0 && text.length > width ? `${text.slice(0, width - 1)}+` : text, width, column[1] > 0)} `;
    });
    return cells.join(delimiter ?? '') + (endsWithDelimiter ? delimiter : '');
  }
  const header =
    delimiter === undefined
      ? [line(([title], width) => title.slice(0, width || undefined)), line((_, width) => '-'.repeat(width))]
      : [line(([title]) => title)];
  return [...(hasHeader ? header : []), ...rows.map((row) => line(([, , value]) => printable(String(value(row)))))];
}
