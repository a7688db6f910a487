import assert from 'node:assert/strict';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../support/built.js';
import { install } from '../support/installed.js';
import type { ProcessCluster } from '../support/process-cluster.js';
import { clusterSuite } from './cluster-suite.js';
import { linesOf } from './witness.js';

let env: ReturnType<typeof install> | undefined;

function run(cluster: ProcessCluster, ...commandLine: string[]) {
  return cluster.spawn(commandLine, (env ??= install(cluster))).ended;
}

const example = (name: string) => join(projectRoot, 'examples', name);

clusterSuite('examples', { size: 1, workerFlags: ['--memory', '4G'] }, (test) => {
  test('the sweep runs every trial and ranks them', async (cluster) => {
    const { code, stdout, stderr } = await run(cluster, example('sweep.sh'));
    assert.equal(code, 0, stderr);
    const loss = (rate: number, steps: number) => (9 * (1 - 2 * rate) ** (2 * steps)).toFixed(6);
    const trials = [0.01, 0.1, 0.3].flatMap((rate) =>
      [2, 5].map((steps) => `${loss(rate, steps)} rate=${rate} steps=${steps}\n`),
    );
    assert.equal(stdout, trials.sort().join(''));
  });

  test('the pipeline stops at a stage that fails, and a retry of it sees the rest through', async (cluster) => {
    const failed = await run(cluster, example('pipeline.sh'), 'my text');
    assert.equal(failed.code, 1, failed.stderr);
    assert.match(failed.stdout, /^job \d+: failed.*\n(job \d+: cancelled \(dependency-failed\).*\n){2}$/);

    writeFileSync(join(cluster.folder, 'my text'), 'to be or\nnot to be\nto\n'.repeat(100));
    const ids = [...failed.stdout.matchAll(/^job (\d+)/gm)].map(([, id]) => id!);
    await run(cluster, 'xce', 'retry', ids[0]!);
    assert.equal((await run(cluster, 'xce', 'wait', ...ids)).code, 0);
    const words = () => readFileSync(join(cluster.folder, 'words.txt'), 'utf8');
    assert.equal(words(), '300 to\n200 be\n100 not\n100 or\n');

    writeFileSync(join(cluster.folder, 'short'), 'b a b');
    assert.equal((await run(cluster, example('pipeline.sh'), 'short')).code, 0);
    assert.equal(words(), '2 b\n1 a\n');
  });

  test("the CI gate gives the checks' verdict, and a rerun of a build runs nothing twice", async (cluster) => {
    copyFileSync(example('ci-gate.mjs'), join(cluster.folder, 'ci-gate.mjs'));
    const gate = (...args: string[]) => run(cluster, 'node', 'ci-gate.mjs', ...args);
    const [good, bad] = ['echo ran >> checks', 'echo 2 tests failed; exit 3'];
    const passing = await gate('41', good, 'true');
    assert.equal(passing.code, 0, passing.stderr);
    for (const { code, stdout } of [await gate('42', good, bad), await gate('42', good, bad)]) {
      assert.equal(code, 1);
      assert.match(stdout, /FAILED: .*exit-code\)\n2 tests failed\n/);
    }
    assert.deepEqual(linesOf(join(cluster.folder, 'checks')), ['ran', 'ran']);
    const changed = await gate('42', 'false');
    assert.deepEqual([changed.code, /could not run.*command/.test(changed.stderr)], [125, true]);
  });
});
