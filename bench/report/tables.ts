import { scoreOf, verdictOf, type Result, type Row } from './result.js';
import { median, rounded } from './statistics.js';

const headings = ['Measure', 'xce', 'Against', 'Ratio', 'Target', 'Result'];

export function titleOf({ title }: Row, { quick }: Result): string {
  return quick ? `${title} (quick)` : title;
}

/** A score or its bound: a ratio, or else a figure in the row's own unit. */
export function inScoreUnit({ against, unit }: Row, value: number): string {
  return `${rounded(value)}${against ? ' ×' : unit}`;
}

export function describeTarget(row: Row): string {
  if (!row.target) return '';
  const { bound, value } = row.target;
  return value === 0 ? 'none' : `${bound} ${inScoreUnit(row, value)}`;
}

function cellsOf(row: Row, result: Result): string[] {
  const { samples, against, unit, skipped } = row;
  const compared = against && skipped === undefined ? against : undefined;
  return [
    titleOf(row, result),
    `${rounded(median(samples))}${unit}`,
    compared ? `${compared.label}: ${rounded(median(compared.samples))}${unit}` : (skipped ?? ''),
    compared ? inScoreUnit(row, scoreOf(row)) : '',
    describeTarget(row),
    verdictOf(row) ?? '',
  ];
}

function alignedCells(results: readonly Result[]): string[][] {
  const lines = [headings, ...results.flatMap((result) => result.rows.map((row) => cellsOf(row, result)))];
  const widths = headings.map((_, column) => Math.max(...lines.map((cells) => cells[column]?.length ?? 0)));
  return lines.map((cells) => cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
}

function notesOf(results: readonly Result[]): string[] {
  return results.flatMap(({ rows }) =>
    rows.flatMap(({ title, notes = [] }) => (notes.length > 0 ? [`- ${title}: ${notes.join('; ')}.`] : [])),
  );
}

function conditionsOf(results: readonly Result[]): string[] {
  const distinct = (texts: string[]): string => [...new Set(texts)].join('; ');
  const peers = results.flatMap(({ versions }) => Object.entries(versions).map((entry) => entry.join(' ')));
  return [
    `Measured on ${distinct(results.map(({ date }) => date))}: ${distinct(results.map(({ machine }) => machine))}.`,
    `Peers: ${distinct(peers) || 'none'}.`,
    ...(results.some(({ quick }) => quick) ? ['Rows marked (quick) used small sizes, and prove nothing.'] : []),
  ];
}

export function textReport(results: readonly Result[]): string {
  const table = alignedCells(results).map((cells) => cells.join('  ').trimEnd());
  return [...table, '', ...notesOf(results), '', ...conditionsOf(results)].join('\n');
}

export function markdownReport(results: readonly Result[]): string {
  const [head = [], ...body] = alignedCells(results);
  const table = [head, head.map((cell) => '-'.repeat(cell.length)), ...body].map((cells) => `| ${cells.join(' | ')} |`);
  return [...table, '', ...notesOf(results), '', ...conditionsOf(results)].join('\n');
}
