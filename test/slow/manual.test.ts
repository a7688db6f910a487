// Runs the examples of the users' and operators' pages as they are printed, with stand-ins for the users' programs.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { install } from '../support/installed.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

interface Example {
  heading: string;
  language: string;
  text: string;
}

function examplesIn(page: string) {
  const examples: Example[] = [];
  let heading = '';
  const parts = readFileSync(join(projectRoot, page), 'utf8').matchAll(/^#+ (.*)|^```(\w*)\n([^]*?)^```/gm);
  for (const [, title, language, text] of parts) {
    if (title) heading = title;
    else examples.push({ heading, language: language!, text: text! });
  }
  assert.ok(examples.length > 0, `${page} has no example`);
  return examples;
}

const programs = ['train.sh', 'train.py', 'test.sh', 'alert.sh', 'clean.sh', 'sweep.sbatch', 'simulate', 'count'];
const standIns = {
  ...Object.fromEntries([...programs, 'node_modules/.bin/make', 'a.csv'].map((name) => [name, 'true'])),
  'node_modules/.bin/nvidia-smi': 'for n in 0 1 2 3 4 5 6 7; do echo "$n, GPU-$n, NVIDIA A100-SXM4-80GB"; done',
};

/** The examples call their job 12. Each mention gets a new one, in the state that its section speaks of. */
const started = (flags: string) =>
  `id=$(xce submit -q --name subject ${flags}); until xce show $id | grep -q running; do sleep 0.1; done; echo $id`;
const ended = (command: string) =>
  `id=$(xce submit -q --name subject -- ${command}); xce wait $id >&/dev/null; echo $id`;
const subjects: Record<string, string> = {
  'Run a job': ended('true'),
  'Ask for resources and time': started('-- sleep 600'),
  'Open a shell on a worker': started('--gpus 1 -- sleep 600'),
  'Recover from failures': ended('false'),
  'Find and change many jobs': 'xce submit -q --name subject --hold --array 1-1000 -- true',
};

async function startLab(context: TestContext) {
  const workerFlags = '--cpus 16 --memory 128G --resource licence=1 --gpus a100:8 --label nvme'.split(' ');
  const cluster = await ProcessCluster.prepare(context, { size: 1, workers: 2, workerFlags });
  Object.assign(cluster.env, install(cluster));
  for (const [name, line] of Object.entries(standIns))
    writeFileSync(join(cluster.folder, name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
  return cluster.startAll();
}

async function run(lab: ProcessCluster, { heading, language, text }: Example) {
  const script = `subject() { set +e; ${subjects[heading] ?? 'exit 1'}; }
    ${text.replaceAll("'12_", "$(subject)'_").replace(/ 12(?= |\n)/g, ' $(subject)')}`;
  const commandLine =
    language === 'ts'
      ? [process.execPath, '--input-type=module', '-e', text]
      : ['bash', '-eo', 'pipefail', '-c', script];
  const started = lab.spawn(commandLine);
  started.child.stdin.end();
  const { code, stdout, stderr } = await started.ended;
  assert.ok(code === 0 && !/error|warning/.test(stderr), `${text}exited with ${code}: ${stdout}${stderr}`);
}

/** But for those that an example cancels or puts off. */
async function expectJobsToSucceed(lab: ProcessCluster) {
  const client = await lab.client();
  const others = async () =>
    (await client.listJobs({ limit: 1000 })).jobs.filter(
      ({ name, state, reason }) =>
        name !== 'subject' && state !== 'done' && !['begin', 'dependency-failed'].includes(reason ?? ''),
    );
  await eventually('every job to succeed', async () => (assert.deepEqual(await others(), []), true), 120_000);
}

function replacing(example: Example, replacements: Record<string, string>) {
  const text = Object.entries(replacements).reduce((all, [from, to]) => all.replaceAll(from, to), example.text);
  return { ...example, text };
}

suite("the manual's examples", (test) => {
  test('the guide', async (context) => {
    const lab = await startLab(context);
    // snakemake.test.ts runs that one.
    for (const example of examplesIn('docs/guide.md')) if (!example.text.includes('snakemake')) await run(lab, example);
    await expectJobsToSucceed(lab);
  });

  test("the README, the API and Slurm's commands", async (context) => {
    const lab = await startLab(context);
    const secret = join(lab.env.XDG_STATE_HOME!, 'xce/dev/secret');
    mkdirSync(dirname(secret), { recursive: true });
    writeFileSync(secret, lab.token);
    lab.env.PATH = `${lab.folder}/xce-slurm:${lab.env.PATH}`;
    const [setUp, steps] = examplesIn('docs/slurm.md');
    await run(lab, setUp!);
    await run(lab, { ...steps!, text: `sbatch --wait --ntasks 2 <<'END'\n#!/bin/sh\n${steps!.text}END\n` });
    // dev.test.ts runs the commands of npm.
    for (const example of ['README.md', 'docs/api.md']
      .flatMap(examplesIn)
      .filter(({ text }) => !text.startsWith('npm')))
      await run(lab, replacing(example, { 'curl ': 'curl -sSf ', '127.0.0.1:7401': lab.address('c1') }));
    await expectJobsToSucceed(lab);
  });

  test('sharing, tokens and backups', async (context) => {
    const lab = await startLab(context);
    const [workers, ...others] = examplesIn('docs/sharing.md');
    const flagsOf = (line: string) => /… ([^#\n]*)/.exec(line)![1]!.trim().split(' ');
    for (const [index, line] of workers!.text.trim().split('\n').entries())
      lab.startAs(`w${index + 3}`, [
        'worker',
        '--data',
        lab.dataDir(`w${index + 3}`),
        '--name',
        `gpu${index + 3}`,
        ...flagsOf(line),
      ]);
    const client = await lab.client();
    await eventually('the workers', async () => (await client.listWorkers()).workers.length === 4);
    for (const example of others) {
      if (!example.text.includes('…')) await run(lab, example);
      else {
        await lab.terminate('c1');
        lab.startAs('c1', [...lab.commandLine('c1'), ...flagsOf(example.text.replace('/usr/bin/mail', '/bin/true'))]);
        await lab.ready();
      }
    }
    const { queues, gpuTypes } = await client.getWorker('gpu3');
    assert.deepEqual([queues, gpuTypes[0]], [['gpu', 'scavenge'], 'a100']);

    const [tokens] = examplesIn('docs/security.md');
    await run(lab, replacing(tokens!, { ' ID': ' $(cut -d. -f2 alice.token)' }));
    const [backup] = examplesIn('docs/runbook.md');
    await run(lab, replacing(backup!, { '/var/lib/xce': 'restored --yes' }));
  });
});
