import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { projectRoot } from '../support/built.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

suite('promtool', (test) => {
  test('it accepts the metrics and the example alerts, which name only metrics that exist', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const metrics = String((await cluster.http(await cluster.leader(), 'GET /metrics')).body);
    const alerts = `${projectRoot}examples/alerts.yml`;
    execFileSync('promtool', ['check', 'metrics'], { input: metrics });
    assert.match(execFileSync('promtool', ['check', 'rules', alerts], { encoding: 'utf8' }), /SUCCESS/);
    for (const [name] of readFileSync(alerts, 'utf8').matchAll(/xce_\w+/g))
      assert.match(metrics, new RegExp(`^(# TYPE )?${name}[ {]`, 'm'));
  });
});
