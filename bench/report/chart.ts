import { scoreOf, verdictOf, type Result, type Row } from './result.js';
import { describeTarget, inScoreUnit, titleOf } from './tables.js';

const layout = { width: 920, top: 64, rowHeight: 26, barHeight: 14, plotLeft: 390, plotWidth: 290, bottom: 34 };
/** The axis is logarithmic, and longer or shorter bars stop at its ends. */
const ticks = [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8];
const axisOctaves = ticks.length - 1;

// It paints its own ground, since a page's theme need not be the browser's.
const style = `
  svg { --ground: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d8dee4; --met: #0b6bcb; --missed: #c2570c }
  @media (prefers-color-scheme: dark) {
    svg { --ground: #0d1117; --ink: #e6edf3; --faint: #9198a1; --grid: #30363d; --met: #4c9aff; --missed: #f0883e }
  }
  text { font: 13px system-ui, sans-serif; fill: var(--ink) }
  .heading { font-size: 15px; font-weight: 600 }
  .faint { fill: var(--faint) }
  .ground { fill: var(--ground) }
  .met { fill: var(--met) }
  .missed { fill: var(--missed) }
  .grid { stroke: var(--grid) }
  .target { stroke: var(--ink); stroke-width: 1.5 }
`;

/** How many times better than its target a row is. Rows with no target, or a target of zero, have no margin. */
function marginOf(row: Row): number | undefined {
  if (!row.target?.value || row.skipped !== undefined) return undefined;
  const share = scoreOf(row) / row.target.value;
  return row.target.bound === 'at least' ? share : 1 / share;
}

function xOf(margin: number): number {
  const along = Math.min(1, Math.max(0, 0.5 + Math.log2(margin) / axisOctaves));
  return Math.round(layout.plotLeft + along * layout.plotWidth);
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
}

function bar(row: Row, title: string, margin: number, index: number): string[] {
  const { top, rowHeight, barHeight, plotLeft, plotWidth, width } = layout;
  const y = top + index * rowHeight + (rowHeight - barHeight) / 2;
  const baseline = y + barHeight - 2;
  const [from, to] = [xOf(Math.min(margin, 1)), xOf(Math.max(margin, 1))];
  return [
    text(16, baseline, title),
    `<rect class="${verdictOf(row)}" x="${from}" y="${y}" width="${Math.max(2, to - from)}" height="${barHeight}"/>`,
    text(plotLeft + plotWidth + 80, baseline, inScoreUnit(row, scoreOf(row)), 'text-anchor="end"'),
    text(width - 16, baseline, describeTarget(row), 'class="faint" text-anchor="end"'),
  ];
}

export function drawChart(results: readonly Result[]): string {
  const { width, top, rowHeight, plotLeft, plotWidth } = layout;
  const bars = results.flatMap((result) =>
    result.rows.flatMap((row) => {
      const margin = marginOf(row);
      return margin === undefined ? [] : [{ row, title: titleOf(row, result), margin }];
    }),
  );
  const floor = top + bars.length * rowHeight;
  const height = floor + layout.bottom;
  const axis = ticks.flatMap((tick) => [
    `<path class="${tick === 1 ? 'target' : 'grid'}" d="M${xOf(tick)} ${top}V${floor}"/>`,
    text(xOf(tick), floor + 18, tick < 1 ? `1/${1 / tick}` : `${tick}`, 'class="faint" text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    '<title>Each measure of xce against its target</title>',
    `<style>${style}</style>`,
    `<rect class="ground" width="${width}" height="${height}" rx="6"/>`,
    text(16, 28, 'How many times better than its target each measure is', 'class="heading"'),
    text(xOf(1) - 10, top - 8, '← missed', 'class="missed" text-anchor="end"'),
    text(xOf(1) + 10, top - 8, 'met →', 'class="met"'),
    text(plotLeft + plotWidth + 80, top - 8, 'Measured', 'class="faint" text-anchor="end"'),
    text(width - 16, top - 8, 'Target', 'class="faint" text-anchor="end"'),
    ...axis,
    ...bars.flatMap(({ row, title, margin }, index) => bar(row, title, margin, index)),
    '</svg>\n',
  ].join('\n');
}
