// Needs Snakemake 7 on the PATH.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { linesOf } from '../process/witness.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { install } from '../support/installed.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

const timeoutMs = 120_000;

/** Two of the four squares fit at once, and each runs `pause` halfway. */
async function startWorkflow(context: TestContext, size: number, pause: string) {
  const cluster = await ProcessCluster.start(context, { size, workerFlags: ['--memory', '1200M'] });
  cpSync(join(projectRoot, 'examples/snakemake'), cluster.folder, { recursive: true });
  // With CI set, Snakemake asks after its jobs every second instead of every ten.
  const env = { ...install(cluster), CI: 'true' };
  const snakemake = cluster.spawn(['snakemake', '--profile', 'profile', '--config', `pause=${pause}`], env);
  const client = await cluster.client();
  const runs = () => linesOf(join(cluster.folder, 'runs.log'));
  const jobs = async () => (await client.listJobs()).jobs;
  return { cluster, snakemake, runs, jobs };
}

const gate = 'until test -e go; do sleep 0.1; done';

suite('the Snakemake profile', (test) => {
  test(
    'a workflow outlives its leader, and runs each job once',
    async (context) => {
      const { cluster, snakemake, runs, jobs } = await startWorkflow(context, 3, gate);
      await eventually('two jobs to be running', () => runs().length === 2, timeoutMs);
      await cluster.kill(await cluster.leader());
      writeFileSync(join(cluster.folder, 'go'), '');

      assert.equal((await snakemake.ended).code, 0, snakemake.stderr);
      assert.equal(readFileSync(join(cluster.folder, 'sum.txt'), 'utf8'), '30\n');
      assert.deepEqual(runs().sort(), ['square 1', 'square 2', 'square 3', 'square 4', 'sum']);
      assert.deepEqual(
        (await jobs()).map((job) => [
          job.name,
          job.state,
          job.attempt,
          job.cpus,
          job.memoryBytes! / 2 ** 20,
          job.timeLimitMs,
        ]),
        [...Array(4).fill(['square', 'done', 1, 1, 500, 600_000]), ['sum', 'done', 1, 2, 1000, 86_400_000]],
      );
    },
    { timeoutMs },
  );

  test(
    'Ctrl-C cancels its jobs, running or not',
    async (context) => {
      const { snakemake, runs, jobs } = await startWorkflow(context, 1, gate);
      await snakemake.printed(/(Submitted job[^]*){4}/);
      await eventually('two jobs to be running', () => runs().length === 2, timeoutMs);
      await snakemake.end('SIGINT');
      assert.deepEqual(
        (await jobs()).map(({ state }) => state),
        Array(4).fill('cancelled'),
      );
    },
    { timeoutMs },
  );

  test(
    'a job that fails fails the workflow',
    async (context) => {
      const { snakemake, runs } = await startWorkflow(context, 1, 'exit 3');
      assert.equal((await snakemake.ended).code, 1);
      assert.match(snakemake.stderr, /Error executing rule square on cluster/);
      assert.ok(!runs().includes('sum'));
    },
    { timeoutMs },
  );
});
