import { constants, networkInterfaces } from 'node:os';
import { basename, resolve } from 'node:path';
import { exitCodeOfRank, runAttached } from '../../cli/attached-step.js';
import { readTextFile } from '../../cli/input/text-file.js';
import { print } from '../../cli/terminal/output.js';
import type { Job, RankExit } from '../../client/index.js';
import { hasCode, type Session, type SlurmCommand } from '../command.js';
import { withAllocation } from '../submit/allocation.js';
import { jobOptions, jobVariables } from '../submit/job-options.js';
import { claimShares, demandOf, firstShares, layOut, type Demand, type Share } from '../submit/placement.js';
import { contextOf } from '../submit/spec.js';
import { inputOf, isWrittenByWorkers, openShared, patternsOf } from '../submit/step-files.js';
import { defined, exported, isTruncating, withoutJob, workerPatterns, type Variables } from '../submit/variables.js';
import { compressCounts, compressHosts, compressIndexes } from '../syntax/lists.js';
import { commandOfPrograms } from '../syntax/multi-prog.js';
import { BadOption, optionsInVariables, type Options } from '../syntax/options.js';
import { parseTimeLimit, secondMs } from '../syntax/times.js';

const inScript = 'run it in a script that the tasks start with';

const table = {
  ...jobOptions,
  honoured: {
    ...jobOptions.honoured,
    error: 'e=',
    exact: '',
    export: '=',
    immediate: 'I?',
    input: 'i=',
    jobid: '=',
    'kill-on-bad-exit': 'K?',
    label: 'l',
    mpi: '=',
    'multi-prog': '',
    'open-mode': '=',
    output: 'o=',
    overlap: '',
    'preserve-env': 'E',
    propagate: '?',
    pty: '',
    relative: 'r=',
    unbuffered: 'u',
    wait: 'W=',
  },
  hints: {
    ...jobOptions.hints,
    'accel-bind': '=',
    compress: '?',
    'cpu-bind': '=',
    cpu_bind: '=',
    'disable-status': 'X',
    'external-launcher': '',
    'msg-timeout': '=',
    'quit-on-interrupt': '',
    'resv-ports': '?',
    'slurmd-debug': '=',
    threads: 'T=',
    whole: '',
  },
  refused: {
    ...jobOptions.refused,
    bcast: ['?', 'keep the program on a shared file system'],
    epilog: ['=', 'run it after srun'],
    'het-group': ['=', 'submit each part as a job'],

    'no-allocate': ['Z', 'every process belongs to a job'],
    prolog: ['=', 'run it before srun'],
    'task-epilog': ['=', inScript],
    'task-prolog': ['=', inScript],
    'test-only': ['', 'use sbatch --test-only'],
    x11: ['?', 'forward the display with ssh'],
  },
  variables: {
    SLURM_DISTRIBUTION: 'distribution',
    SLURM_EXPORT_ENV: 'export',
    SLURM_IMMEDIATE: 'immediate',
    SLURM_KILL_BAD_EXIT: 'kill-on-bad-exit',
    SLURM_LABELIO: 'label',
    SLURM_MPI_TYPE: 'mpi',
    SLURM_OPEN_MODE: 'open-mode',
    SLURM_OVERLAP: 'overlap',
    SLURM_STDERRMODE: 'error',
    SLURM_STDINMODE: 'input',
    SLURM_STDOUTMODE: 'output',
    SLURM_UNBUFFEREDIO: 'unbuffered',
    SLURM_WAIT: 'wait',
    SRUN_CPUS_PER_TASK: 'cpus-per-task',
    SRUN_EXPORT_ENV: 'export',
  },
} as const;

type Given = Options<keyof typeof table.honoured>;

/** Node's timers overflow past this. */
const longestTimerMs = 2 ** 31 - 1;
/** Slurm's tasks exit with the errno of their exec. */
const execFailures = [
  [/no such file/i, constants.errno.ENOENT],
  [/permission denied/i, constants.errno.EACCES],
] as const;

async function sharesOf(options: Given, job: Job, demand: Demand): Promise<Share[]> {
  // A step within a step would wait for itself.
  if (options.has('overlap') || options.has('pty') || 'SLURM_STEP_ID' in process.env) return firstShares(demand);
  const [immediate, beganAt] = [options.get('immediate'), Date.now()];
  return claimShares(demand, job, () => {
    if (immediate !== undefined && Date.now() - beganAt >= Number(immediate) * secondMs)
      throw new Error(`Unable to create step for job ${job.number}: Requested nodes are busy`);
  });
}

/** Training scripts have their ranks meet there. */
function ownAddress(): string {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((each) => each?.family === 'IPv4' && !each.internal)?.address ?? '127.0.0.1';
}

function commandOf(options: Given, size: number): string[] {
  const [path = '', ...args] = options.operands;
  if (!options.has('multi-prog')) return [path, ...args];
  return [...commandOfPrograms(readTextFile(path, 'file of programs'), size), ...args];
}

function stepVariables(options: Given, shares: readonly Share[], size: number): Variables {
  const [counts, address] = [compressCounts(shares.map(({ tasks }) => tasks)), ownAddress()];
  return defined({
    SLURM_LAUNCH_NODE_IPADDR: address,
    SLURM_SRUN_COMM_HOST: address,
    SLURM_STEP_NODELIST: compressHosts(shares.map(({ worker }) => worker)),
    SLURM_STEP_NUM_NODES: shares.length,
    SLURM_STEP_NUM_TASKS: size,
    SLURM_STEP_TASKS_PER_NODE: counts,
    SLURM_CPUS_PER_TASK: options.get('cpus-per-task'),
    ...(!options.has('preserve-env') && {
      SLURM_NTASKS: size,
      SLURM_NPROCS: size,
      SLURM_NNODES: shares.length,
      SLURM_TASKS_PER_NODE: counts,
    }),
  });
}

function codeOf(exit: RankExit): number {
  return execFailures.find(([cause]) => cause.test(exit.problem ?? ''))?.[1] ?? exitCodeOfRank(exit);
}

/** One line for the tasks of a worker that failed alike. */
function describeFailures(exits: readonly RankExit[]): string[] {
  const groups = new Map<string, { worker: string; how: string; ranks: number[] }>();
  for (const { worker, rank, exitCode, signal, problem } of exits.filter((exit) => exit.exitCode !== 0)) {
    const how = problem ?? (signal ? `Ended by ${signal}` : `Exited with exit code ${exitCode}`);
    const group = groups.get(`${worker} ${how}`) ?? { worker, how, ranks: [] };
    group.ranks.push(rank);
    groups.set(`${worker} ${how}`, group);
  }
  return [...groups.values()].map(
    ({ worker, how, ranks }) => `${worker}: task${ranks.length > 1 ? 's' : ''} ${compressIndexes(ranks)}: ${how}`,
  );
}

/** `own` is what a job that was made for this step adds to the environment. */
async function runStep(options: Given, job: Job, session: Session, own?: Variables): Promise<number> {
  const exports = exported(options.get('export'), session);
  const env = own ? { ...withoutJob(exports), ...own } : exports;
  const timeLimitMs = own ? null : options.read('time', parseTimeLimit);
  const lingerSeconds = options.count('wait', 0);
  const input = inputOf(options.get('input'));
  const demand = demandOf(options, job, own ?? process.env, options.count('relative', 0));
  const shares = await sharesOf(options, job, demand);
  const tasks = layOut(shares, demand);

  const cwd = resolve(options.get('chdir') ?? '.');

  const truncate = options.read('open-mode', isTruncating) ?? (job.truncate || job.command !== null);
  const files = { output: options.get('output'), error: options.get('error'), truncate };
  const owner = { user: env.SLURM_JOB_USER ?? job.owner, isArray: job.id.includes('_') };
  const byWorkers = isWrittenByWorkers(files);
  const labelWidth = String(tasks.length - 1).length;
  let stopAfter = (_delayMs: number): unknown => undefined;

  const exits = await runAttached(await session.client(), job.id, {
    ...input,
    command: commandOf(options, tasks.length),
    cwd,
    env: { ...env, ...stepVariables(options, shares, tasks.length) },
    placement: tasks.map(({ worker }) => worker),
    gpus: shares[0]?.gpus && tasks.map(({ gpus }) => gpus),
    pty: options.has('pty'),
    unbuffered: options.has('unbuffered'),
    stopsOnFailure: options.has('kill-on-bad-exit') && options.get('kill-on-bad-exit') !== '0',
    labelOf: options.has('label') ? (rank) => `${String(rank).padStart(labelWidth)}: ` : undefined,
    descriptors: byWorkers ? undefined : openShared(files, owner, job, cwd),
    truncate,
    forWorker(worker, number) {
      // Slurm counts steps from 0, and nodes within the step.
      const step = { id: number - 1, node: shares.findIndex((share) => share.worker === worker) };
      const envPatterns = defined({
        ...workerPatterns,
        SLURM_PROCID: '{rank}',
        SLURM_LOCALID: '{localRank}',
        SLURM_NODEID: step.node,
        SLURM_STEP_ID: step.id,
        SLURM_STEPID: step.id,
        SLURM_GTIDS: [...tasks.keys()].filter((rank) => tasks[rank]?.worker === worker).join(),
        SLURM_STEP_GPUS: job.gpus > 0 && '{gpus}',
      });
      return { envPatterns, ...(byWorkers && patternsOf(files, { ...owner, step })) };
    },
    onStart(step) {
      stopAfter = (delayMs) => setTimeout(() => step.stop(), Math.min(delayMs, longestTimerMs)).unref();
      if (timeLimitMs) stopAfter(timeLimitMs);
    },
    onExit: () => lingerSeconds && stopAfter(lingerSeconds * secondMs),
  });
  for (const line of describeFailures(exits)) session.say(`error: ${line}`);
  return exits.reduce((highest, exit) => Math.max(highest, codeOf(exit)), 0);
}

async function runningJob(id: string, session: Session): Promise<Job> {
  const job = await (await session.client()).getJob(id).catch((error: unknown) => {
    if (hasCode(error, 'not_found', 'invalid')) return undefined;
    throw error;
  });
  if (job?.state === 'running' || job?.state === 'starting') return job;
  throw new Error(
    `Unable to confirm allocation for job ${id}: ${job ? `it is ${job.state}` : 'Invalid job id specified'}`,
  );
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: 'COMMAND [ARG...]',
  options: table,
  usageCode: 255,
  async run(given, session) {
    // A job's signal must neither end srun nor open Node's inspector.
    for (const signal of ['SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
    const options = given.over(optionsInVariables(table));
    const mpi = options.get('mpi') ?? 'none';
    if (mpi === 'list') return (print(['MPI plugin types are...', '  none']), 0);
    if (mpi !== 'none') throw new BadOption(`--mpi=${mpi} is not supported by xce: start the program with mpirun`);
    const [program] = options.operands;
    if (program === undefined) throw new Error('No command given to execute.');

    const { SLURM_JOB_ID, SLURM_JOBID, XCE_JOB_ID } = process.env;
    const id = options.get('jobid') ?? (SLURM_JOB_ID || SLURM_JOBID || XCE_JOB_ID);
    if (id) return runStep(options, await runningJob(id, session), session);
    const request = options.over(optionsInVariables({ ...table, variables: jobVariables('SLURM') }));
    const work = {
      name: basename(program),
      command: [...options.operands],
      context: contextOf(options.list('propagate')),
    };
    return withAllocation(
      { options: request, work, immediate: options.get('immediate') },
      session,
      ({ job, variables }) => runStep(options, job, session, variables),
    );
  },
};
