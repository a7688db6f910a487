// Slurm's commands as a script calls them: xce's, and Slurm's own.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { writeMany } from '../load/closed-loop.js';
import { secondsTaken } from '../load/stopwatch.js';
import { atMost, type Row } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { slurm, SlurmCluster } from '../systems/slurm.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';
import { until } from '../until.js';

const cpus = 8;

/** A folder, and an environment that leads to one system's commands. */
class Shell {
  constructor(
    readonly env: NodeJS.ProcessEnv,
    readonly cwd: string,
  ) {}

  async lines(program: string, ...args: string[]): Promise<string[]> {
    const { stdout } = await promisify(execFile)(program, args, { env: this.env, cwd: this.cwd, maxBuffer: Infinity });
    return stdout.split('\n').filter(Boolean);
  }

  async ms(program: string, ...args: string[]): Promise<number> {
    return 1000 * (await secondsTaken(() => this.lines(program, ...args)));
  }

  async untilIdle(): Promise<void> {
    await until('an empty queue', async () => (await this.lines('squeue', '-h')).length === 0, { everyMs: 100 });
  }
}

function shellOn(cluster: XceCluster, trial: Trial): Shell {
  const folder = trial.newFolder('commands');
  execFileSync(process.execPath, [cluster.executable, 'slurm', 'install', folder]);
  return new Shell({ ...cluster.env, PATH: `${folder}:${process.env.PATH}` }, folder);
}

async function repeated<Sample>(count: number, take: (turn: number) => Promise<Sample>): Promise<Sample[]> {
  const samples = [];
  while (samples.length < count) samples.push(await take(samples.length));
  return samples;
}

/** From the moment that sbatch prints the id. */
async function firstByteMs(shell: Shell, turn: number): Promise<number> {
  const output = join(shell.cwd, `first-${turn}`);
  const sbatch = spawn('sbatch', ['--output', output, '--wrap', 'echo first'], { env: shell.env, cwd: shell.cwd });
  await once(sbatch.stdout, 'data');
  const seconds = await secondsTaken(() => until('the first byte', () => statSync(output).size > 0, { everyMs: 1 }));
  await shell.untilIdle();
  return 1000 * seconds;
}

async function sruns(shell: Shell, count: number): Promise<number[]> {
  const script = `set -e; for turn in $(seq ${count}); do from=$(date +%s%N); srun true; echo $(($(date +%s%N) - from)); done`;
  await shell.lines('sbatch', '--ntasks', String(cpus), '--output', 'steps', '--wrap', script);
  await shell.untilIdle();
  const nanoseconds = readFileSync(join(shell.cwd, 'steps'), 'utf8').trim().split('\n').map(Number);
  if (nanoseconds.length !== count || nanoseconds.some(Number.isNaN)) throw new Error('an srun failed');
  return nanoseconds.map((each) => each / 1e6);
}

/** Medians in ms, each without its first sample, which warms up. */
async function timeCommands(trial: Trial, shell: Shell, hold: (count: number) => Promise<unknown>): Promise<number[]> {
  const [turns, jobs] = [trial.size(8, 2), trial.size(10_000, 200)];
  const firstBytes = await repeated(turns, (turn) => firstByteMs(shell, turn));
  const steps = await sruns(shell, turns);
  await hold(jobs);
  const listed = (await shell.lines('squeue', '-h')).length;
  if (listed !== jobs) throw new Error(`squeue listed ${listed} of ${jobs} jobs`);
  const listings = await repeated(turns, () => shell.ms('squeue'));
  return [firstBytes, steps, listings].map((samples) => median(samples.slice(1)));
}

async function xceTurn(trial: Trial): Promise<number[]> {
  await using cluster = await XceCluster.start(trial);
  await using writer = await cluster.writer();
  const { client } = writer;
  cluster.startWorker(cpus);
  await until('the worker to join', async () => (await client.listWorkers()).workers.length > 0);
  const shell = shellOn(cluster, trial);
  // Copies of what sbatch sends, which are quicker to make.
  return await timeCommands(trial, shell, async (count) => {
    const [id = ''] = await shell.lines('sbatch', '--parsable', '--hold', '--wrap', 'true');
    const { name, script, cwd, env, envPatterns, context, output } = await client.getJob(id);
    const spec = { name, script, cwd: cwd ?? undefined, env, envPatterns, context, output: output ?? undefined };
    await writeMany({ ...writer, write: () => client.submit({ ...spec, hold: true }) }, count - 1);
  });
}

async function slurmTurn(trial: Trial): Promise<number[]> {
  await using cluster = await SlurmCluster.start(trial, cpus);
  const shell = new Shell(cluster.env, trial.newFolder('commands'));
  return await timeCommands(trial, shell, async (count) => {
    const loop = `seq ${count} | xargs -P4 -I{} sbatch --quiet --hold --wrap true`;
    await shell.lines('sh', '-c', loop);
  });
}

export const besideSlurm: Measure = {
  name: 'slurm',
  async run(trial) {
    const skipped = trial.skips(slurm);
    const [ours, slurms]: [number[][], number[][]] = [[], []];
    for (const round of trial.rounds(1)) {
      ours.push(await xceTurn(trial));
      if (skipped === undefined) slurms.push(await slurmTurn(trial));
      const [our, their] = [ours, slurms].map((turns) => turns.at(-1)?.map(rounded).join(', ') ?? 'no');
      trial.progress(`round ${round}: ${our} ms, and ${their} ms for Slurm`);
    }
    const targets = [
      ["From a confirmed sbatch to the job's first byte", 0.05],
      [`srun true on ${cpus} ranks, inside a job`, 1],
      ['squeue with 10,000 jobs', 2],
    ] as const;
    return targets.map(([title, ratio], place): Row => {
      const samplesOf = (turns: number[][]): number[] => turns.map((turn) => turn[place] ?? NaN);
      const against = { label: slurm.name, samples: samplesOf(slurms) };
      return { title, unit: ' ms', samples: samplesOf(ours), against, skipped, target: atMost(ratio) };
    });
  },
};

export const slurmStartUp: Measure = {
  name: 'sbatch',
  async run(trial) {
    await using cluster = await XceCluster.start(trial);
    const shell = shellOn(cluster, trial);
    const submit = ['--parsable', '--hold', '--wrap', 'true'];
    const [id = ''] = await shell.lines('sbatch', ...submit);
    const timeEach = async (): Promise<number[]> => [
      await shell.ms('sbatch', ...submit),
      await shell.ms('squeue', '-j', id),
      await shell.ms(process.execPath, '-e', '0'),
    ];
    await timeEach();
    const rounds = await repeated(trial.rounds().length, () => repeated(trial.size(15, 3), timeEach));
    const samplesOf = (place: number): number[] =>
      rounds.map((turns) => median(turns.map((turn) => turn[place] ?? NaN)));
    const against = { label: 'node -e 0', samples: samplesOf(2) };
    return ['sbatch', 'squeue -j ID'].map((name, place) => ({
      title: `${name}, the whole process`,
      unit: ' ms',
      samples: samplesOf(place),
      against,
      target: atMost(2),
    }));
  },
};
