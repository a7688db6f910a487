// The same scripts and queries on a real Slurm and on xce. See real-slurm.ts for what it needs.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../support/built.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { startOnRealSlurm } from '../support/real-slurm.js';
import { SlurmShell } from '../support/slurm.js';
import { suite } from '../support/suite.js';

const scenario = join(projectRoot, 'test/slow/slurm-scenario.sh');

/** The sections that differ, each with the words that tell of it in the manual. */
const differences = new Map([
  ['other variables', '`SLURM_TASK_PID`'],
  ['the nodes of a job', '`SLURM_JOB_NODELIST` in a batch job'],
  ['uneven tasks', 'Tasks that do not divide by the nodes'],
  ['a step on fewer nodes', "Starts those nodes' share"],
  ['an unfinished line', 'has no line feed'],
  ['steps in sacct', 'A row for each step'],
  ['a cancelled job in sacct', '`CANCELLED by 0`'],
  ['afterok on an unknown job', '`afterok` on an unknown job'],
  ['too much memory', 'More memory than any node has'],
  ['a missing folder for the output', 'A missing folder for the output'],
  ['a missing working directory', 'A missing `--chdir`'],
  ['DOS line ends', 'DOS line ends'],
]);

function sectionsOf(output: string) {
  const sections = output.split(/^## /m).slice(1);
  return new Map(sections.map((text) => text.split('\n')).map(([title, ...lines]) => [title!, lines]));
}

suite('xce beside a real Slurm', (test) => {
  test(
    'they print the same, and jobs see the same, but for what the manual lists',
    async (context) => {
      const real = startOnRealSlurm(context, scenario);
      const cluster = await ProcessCluster.start(context, { size: 1, workers: 2, workerFlags: ['--memory', '4G'] });
      await cluster.output('queues', 'create', 'main');
      const shell = await SlurmShell.open(cluster);
      const ours = sectionsOf(await shell.output(`bash ${scenario}`));
      assert.equal((await real.ended).code, 0, real.stderr.slice(-4000));
      const theirs = sectionsOf(real.stdout);

      assert.equal(theirs.size, readFileSync(scenario, 'utf8').match(/^section /gm)!.length);
      const alike = (sections: typeof ours) => [...sections].filter(([title]) => !differences.has(title));
      const printed = (sections: typeof ours) => alike(sections).flatMap(([title, lines]) => [`## ${title}`, ...lines]);
      for (const [title, lines] of alike(theirs)) assert.ok(lines.length > 2, `${title} shows too little`);
      const [ourLines, theirLines] = [printed(ours), printed(theirs)];
      const onlyIn = (some: string[], others: string[]) => some.filter((line) => !others.includes(line));
      assert.deepEqual(onlyIn(ourLines, theirLines), onlyIn(theirLines, ourLines));
      assert.deepEqual(ourLines, theirLines);
      const manual = readFileSync(join(projectRoot, 'docs/slurm.md'), 'utf8');
      for (const [title, words] of differences) {
        assert.notDeepEqual(ours.get(title), theirs.get(title), title);
        assert.ok(manual.includes(words), `the manual lacks ${words}`);
      }
    },
    { timeoutMs: 600_000 },
  );
});
