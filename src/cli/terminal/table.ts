import { printable } from './output.js';

type Cell = string | number | null | undefined;

/** By heading, how to fill a cell. */
type Columns<Row> = Record<string, (row: Row) => Cell>;

function aligned(rows: readonly (readonly Cell[])[]): string[] {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widths: number[] = [];
  for (const row of texts) row.forEach((text, column) => (widths[column] = Math.max(widths[column] ?? 0, text.length)));
  return texts.map((row) =>
    row.map((text, column) => (column < row.length - 1 ? text.padEnd(widths[column] ?? 0) : text)).join('  '),
  );
}

export function table<Row>(rows: readonly Row[], columns: Columns<Row>): string[] {
  return aligned([Object.keys(columns), ...rows.map((row) => Object.values(columns).map((cell) => cell(row)))]);
}

/** One labelled value a line; those that are absent are left out. */
export function fields(values: Record<string, Cell>): string[] {
  return aligned(Object.entries(values).filter(([, value]) => value !== null && value !== undefined));
}
