import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { readCharts, type Chart } from './charts.js';
import { drawChart } from './diagram.js';
import { drawTree } from './tree.js';

export const folder = new URL('../../visualizations/', import.meta.url);

/** The charts name their actions, guards and delays. Only an output can be a function, which is written out as it is. */
function editorSource({ machine, path }: Chart): string {
  const outputs: string[] = [];
  const config = JSON.stringify({ ...machine.config, types: undefined }, (key, value: unknown) => {
    if (typeof value !== 'function') return value;
    if (key !== 'output') throw new Error(`${path} has a function at "${key}"; give it a name instead`);
    return `output ${outputs.push(String(value)) - 1}`;
  }).replace(/"output (\d+)"/g, (_, index: string) => outputs[Number(index)] ?? '');
  return `// Generated from ${path} by \`npm run visualize\`.
    import { createMachine } from 'xstate';

    export const machine = createMachine(${config});`;
}

function section({ machine: { id }, path, summary }: Chart): string {
  return `## ${id}

${summary}

[Source](../${path}) · [For the Stately editor](${id}.js)

![The ${id} chart](${id}.svg)
`;
}

function readme(charts: readonly Chart[]): string {
  return `# State charts

\`npm run visualize\` generates this folder from the charts that xce runs, and \`npm test\` fails when it is stale.
Each \`.js\` file is a whole chart, to paste into the Stately editor's code import.
To watch the actors of a running controller, use [\`xce inspect\`](../docs/inspect.md).

${charts.map(({ machine: { id } }) => `[${id}](#${id.toLowerCase()})`).join(' · ')}

| Mark | Meaning |
| --- | --- |
| \`event [guard] / action\` | A transition. \`[else]\` is taken when the event's other guards fail |
| A line inside a box | An entry or exit action, or an event handled without leaving the state |
| A dashed box and arrow | A transition from any state of the chart or group, unless that state handles the event itself |
| A dot, a double border | The initial state, a final state |

## Supervision tree

The actors of one controller. A dashed box has no chart and only supervises.
\`workerLink\` runs in the worker, and \`job\` is a table of allowed moves, so neither is in the tree.

![The supervision tree](supervision.svg)

${charts.map(section).join('\n')}`;
}

async function formatted(name: string, text: string): Promise<[name: string, text: string]> {
  const filepath = fileURLToPath(new URL(name, folder));
  return [name, await format(text, { ...(await resolveConfig(filepath)), filepath })];
}

/** What the folder should hold, by file name. */
export async function generate(): Promise<Map<string, string>> {
  const charts = await readCharts();
  const files = new Map([await formatted('README.md', readme(charts)), ['supervision.svg', drawTree()]]);
  for (const chart of charts) {
    files.set(...(await formatted(`${chart.machine.id}.js`, editorSource(chart))));
    files.set(`${chart.machine.id}.svg`, drawChart(chart.machine));
  }
  return files;
}
