import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import type { AnyStateNode } from 'xstate';
import { readCharts } from '../../scripts/visualize/charts.js';
import { folder, generate } from '../../scripts/visualize/generate.js';
import { suite } from '../support/suite.js';

const read = (name: string) => readFileSync(new URL(name, folder), 'utf8');
const statesOf = (node: AnyStateNode): AnyStateNode[] => [node, ...Object.values(node.states).flatMap(statesOf)];
const named = (actions: readonly unknown[]) => actions.filter((action) => typeof action === 'string');
const transitionsOf = (node: AnyStateNode) => [...node.transitions.values(), node.always ?? []].flat();

function outline(root: AnyStateNode) {
  return statesOf(root).map((node) => ({
    state: [node.id, node.type, node.config.initial, named(node.entry), named(node.exit)],
    transitions: transitionsOf(node).map(({ eventType, guard, target, actions, reenter }) => {
      return [eventType, guard, target?.map(({ id }) => id), named(actions), reenter];
    }),
  }));
}

suite('visualizations/', (test) => {
  test('is what `npm run visualize` would write', async () => {
    const files = await generate();
    assert.deepEqual(readdirSync(folder).sort(), [...files.keys()].sort(), 'run `npm run visualize`');
    for (const [name, text] of files) assert.ok(read(name) === text, `${name} is stale: run \`npm run visualize\``);
  });

  test('each exported file imports only xstate, and has the states and transitions of the real chart', async () => {
    const charts = await readCharts();
    assert.ok(charts.some(({ machine }) => machine.id === 'role'));
    for (const { machine } of charts) {
      const exported = await import(new URL(`${machine.id}.js`, folder).href);
      assert.deepEqual(outline(exported.machine.root), outline(machine.root));
      assert.deepEqual(read(`${machine.id}.js`).match(/^import .*/gm), ["import { createMachine } from 'xstate';"]);
    }
  });

  test('each diagram marks every state, names every event and guard, and needs no inline style', async () => {
    for (const { machine } of await readCharts()) {
      const svg = read(`${machine.id}.svg`);
      const states = statesOf(machine.root);
      const marked = [...svg.matchAll(/<g data-state="([^"]+)" class="\w+ state">/g)].map(([, path]) => path);
      const paths = states.slice(1).map(({ path }) => path.join('.'));
      assert.deepEqual(marked.sort(), paths.sort());
      for (const { eventType, guard } of states.flatMap(transitionsOf)) {
        const event = eventType.replace(/^xstate\.after\.(\w+).*/, 'after $1') || 'always';
        assert.ok(svg.includes(event) && (!guard || svg.includes(`[${guard}]`)), `${machine.id} lacks ${event}`);
      }
      assert.match(svg, /class="edge transition"/);
      assert.doesNotMatch(svg, /\bstyle\b|<script/);
    }
  });
});
