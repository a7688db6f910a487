import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { measures } from '../measures/index.js';
import { drawChart } from './chart.js';
import type { Result } from './result.js';
import { markdownReport } from './tables.js';

const resultsFile = 'docs/performance.json';
const chartFile = 'docs/images/performance.svg';

/** Replaces the saved results of the measures that ran, redraws the chart, and returns all results as Markdown. */
export async function save(fresh: readonly Result[]): Promise<string> {
  const saved = existsSync(resultsFile) ? (JSON.parse(readFileSync(resultsFile, 'utf8')) as Result[]) : [];
  const merged = measures.flatMap(({ name }) => [...fresh, ...saved].find(({ measure }) => measure === name) ?? []);
  const style = { ...(await resolveConfig(resultsFile)), filepath: resultsFile };
  writeFileSync(resultsFile, await format(JSON.stringify(merged), style));
  mkdirSync(dirname(chartFile), { recursive: true });
  writeFileSync(chartFile, drawChart(merged));
  return `Wrote ${resultsFile} and ${chartFile}. For docs/performance.md:\n\n${markdownReport(merged)}`;
}
