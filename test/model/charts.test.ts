// Every chart's generated paths, against the real actors. `ONLY='role:'` runs one chart.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { StateMachine } from 'xstate';
import { suite } from '../support/suite.js';
import type { ModelTest } from './harness.js';

async function importAll(folder: string) {
  const url = new URL(folder, import.meta.url);
  return Promise.all(
    readdirSync(url).map((file) => import(new URL(file, url).href) as Promise<Record<string, unknown>>),
  );
}

const models = (await importAll('./charts/')).map((module) => module.default as ModelTest);
const exported = (await importAll('../../src/machines/')).flatMap((module) => Object.values(module));

suite('the charts', (test) => {
  test('each has a model test', () => {
    const ids = exported.flatMap((value) => (value instanceof StateMachine ? value.id : []));
    assert.deepEqual(models.map(({ chart }) => chart.id).sort(), ids.sort());
  });
});

for (const model of models) model.declare();
