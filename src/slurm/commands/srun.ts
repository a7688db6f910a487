import { constants, networkInterfaces } from 'node:os';
import { basename, resolve } from 'node:path';
import { exitCodeOfRank, runAttached } from '../../cli/attached-step.js';
import { readTextFile } from '../../cli/input/text-file.js';
import { print } from '../../cli/terminal/output.js';
import type { Job, RankExit } from '../../client/index.js';
import { hasCode, type Session, type SlurmCommand } from '../command.js';
import { withAllocation } from '../submit/allocation.js';
import { holdingsOf } from '../submit/holdings.js';
import { jobOptions, jobVariables, refusedJobVariables } from '../submit/job-options.js';
import { claimShares, demandOf, firstShares, layOut, type Demand, type Share } from '../submit/placement.js';
import { contextOf } from '../submit/spec.js';
import {
  inputOf,
  inputVariable,
  isInputPattern,
  isWrittenByWorkers,
  openShared,
  patternsOf,
  readingOwnInput,
} from '../submit/step-files.js';
import {
  defined,
  exported,
  filePattern,
  isTruncating,
  withoutJob,
  workerPatterns,
  type Variables,
} from '../submit/variables.js';
import { unbound } from '../syntax/gpu-bind.js';
import { compressCounts, compressHosts, compressIndexes } from '../syntax/lists.js';
import { commandOfPrograms } from '../syntax/multi-prog.js';
import { BadOption, withVariables, type Options, type OptionTable } from '../syntax/options.js';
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
    'bcast-exclude': '=',
    compress: '?',
    'cpu-bind': '=',
    cpu_bind: '=',
    'disable-status': 'X',
    'external-launcher': '',
    'msg-timeout': '=',
    'quit-on-interrupt': '',
    'resv-ports': '?',
    'send-libs': '?',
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
    SLURM_EXACT: 'exact',
    SLURM_EXPORT_ENV: 'export',
    SLURM_GPU_BIND: 'gpu-bind',
    SLURM_GRES: 'gres',
    SLURM_IMMEDIATE: 'immediate',
    SLURM_KILL_BAD_EXIT: 'kill-on-bad-exit',
    SLURM_LABELIO: 'label',
    SLURM_MPI_TYPE: 'mpi',
    SLURM_OPEN_MODE: 'open-mode',
    SLURM_OVERLAP: 'overlap',
    SLURM_REMOTE_CWD: 'chdir',
    SLURM_STDERRMODE: 'error',
    SLURM_STDINMODE: 'input',
    SLURM_STDOUTMODE: 'output',
    SLURM_TIMELIMIT: 'time',
    SLURM_UNBUFFEREDIO: 'unbuffered',
    SLURM_WAIT: 'wait',
    SLURM_WORKING_DIR: 'chdir',
    SRUN_CPUS_PER_TASK: 'cpus-per-task',
    SRUN_EXPORT_ENV: 'export',
  },
  refusedVariables: {
    ...refusedJobVariables('SLURM'),
    SLURM_BCAST: 'bcast',
    SLURM_EPILOG: 'epilog',
    SLURM_PROLOG: 'prolog',
    SLURM_TASK_EPILOG: 'task-epilog',
    SLURM_TASK_PROLOG: 'task-prolog',
    SRUN_CONTAINER: 'container',
  },
} as const;

/** Read only outside a job. Inside one, they describe that job. */
const requestVariables = {
  ...jobVariables('SLURM'),
  SLURM_DEPENDENCY: 'dependency',
  SLURM_JOB_NUM_NODES: 'nodes',
  SLURM_NNODES: 'nodes',
  SLURM_NPROCS: 'ntasks',
  SLURM_NTASKS: 'ntasks',
  SLURM_NTASKS_PER_GPU: 'ntasks-per-gpu',
  SLURM_NTASKS_PER_NODE: 'ntasks-per-node',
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

/** As in Slurm, a step is told of all the job's CPUs unless it asked for an exact share. */
function shareVariables(options: Given, { worker, tasks, gpus }: Share, demand: Demand, isInJob: boolean): Variables {
  const size = demand.sizeOn(worker);
  const isExact = options.has('exact') || options.has('cpus-per-task') || (isInJob && options.has('exclusive'));
  return defined({
    SLURM_CPUS_ON_NODE: isExact ? Math.min(tasks * demand.cpusPerTask, size.cpus) : size.cpus,
    SLURM_GPUS_ON_NODE: (gpus?.length ?? size.gpus) || undefined,
    SLURM_STEP_GPUS: '{gpus}',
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
  // The step may have none.
  delete env.SLURM_GPUS_ON_NODE;
  delete env.SLURM_STEP_GPUS;
  const timeLimitMs = own ? null : options.read('time', parseTimeLimit);
  const lingerSeconds = options.count('wait', 0);
  const [client, inputName] = [await session.client(), options.get('input')];
  const input = inputOf(inputName);
  const sizeOn = await holdingsOf(client, [job]);
  const demand = demandOf(
    options,
    job,
    own ?? process.env,
    (worker) => sizeOn(job, worker),
    options.count('relative', 0),
  );
  const shares = await sharesOf(options, job, demand);
  const tasks = layOut(shares, demand);
  const words = commandOf(options, tasks.length);

  const cwd = resolve(options.get('chdir') ?? '.');
  const truncate = options.read('open-mode', isTruncating) ?? (job.truncate || job.command !== null);
  const files = { output: options.get('output'), error: options.get('error'), truncate };
  const owner = { user: env.SLURM_JOB_USER ?? job.owner, isArray: job.id.includes('_') };
  const byWorkers = isWrittenByWorkers(files);
  const labelWidth = String(tasks.length - 1).length;
  let hasExit = false;
  let stopAfter = (_delayMs: number, _why: string): unknown => undefined;

  const exits = await runAttached(client, job.id, {
    ...input,
    command: isInputPattern(inputName) ? readingOwnInput(words) : words,
    cwd,
    env: { ...env, ...stepVariables(options, shares, tasks.length) },
    placement: tasks.map(({ worker }) => worker),
    gpus: shares[0]?.gpus || demand.binding !== unbound ? tasks.map(({ gpus }) => gpus) : undefined,
    pty: options.has('pty'),
    unbuffered: options.has('unbuffered'),
    stopsOnFailure: options.has('kill-on-bad-exit') && options.get('kill-on-bad-exit') !== '0',
    labelOf: options.has('label') ? (rank) => `${String(rank).padStart(labelWidth)}: ` : undefined,
    descriptors: byWorkers ? undefined : openShared(files, owner, job, cwd),
    truncate,
    forWorker(worker, number) {
      // Slurm counts steps from 0, and nodes within the step.
      const step = { id: number - 1, node: shares.findIndex((share) => share.worker === worker) };
      const share = shares[step.node];
      const envPatterns = defined({
        ...workerPatterns,
        ...(share && shareVariables(options, share, demand, !own)),
        SLURM_PROCID: '{rank}',
        SLURM_LOCALID: '{localRank}',
        SLURM_NODEID: step.node,
        SLURM_STEP_ID: step.id,
        SLURM_STEPID: step.id,
        SLURM_GTIDS: [...tasks.keys()].filter((rank) => tasks[rank]?.worker === worker).join(),
        [inputVariable]: isInputPattern(inputName) && filePattern(inputName, { ...owner, step }),
      });
      return { envPatterns, ...(byWorkers && patternsOf(files, { ...owner, step })) };
    },
    onStart(step) {
      function stop(why: string): void {
        session.say(`error: step ${job.number}.${step.number - 1} ${why}`);
        step.stop();
      }
      stopAfter = (delayMs, why) => setTimeout(stop, Math.min(delayMs, longestTimerMs), why).unref();
      if (timeLimitMs) stopAfter(timeLimitMs, 'reached its time limit');
    },
    onExit() {
      if (lingerSeconds && !hasExit) stopAfter(lingerSeconds * secondMs, 'is stopped, since --wait has run out');
      hasExit = true;
    },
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
  errorCodeVariable: 'SLURM_EXIT_ERROR',
  async run(given, session) {
    // A job's signal must neither end srun nor open Node's inspector.
    for (const signal of ['SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
    const options = withVariables(given, table);
    const mpi = options.get('mpi') ?? 'none';
    if (mpi === 'list') return (print(['MPI plugin types are...', '  none']), 0);
    if (mpi !== 'none') throw new BadOption(`--mpi=${mpi} is not supported by xce: start the program with mpirun`);
    const [program] = options.operands;
    if (program === undefined) throw new Error('No command given to execute.');

    const { SLURM_JOB_ID, SLURM_JOBID, XCE_JOB_ID } = process.env;
    const id = options.get('jobid') ?? (SLURM_JOB_ID || SLURM_JOBID || XCE_JOB_ID);
    const over = (variables: OptionTable<keyof typeof table.honoured>['variables']): Given =>
      withVariables(given, { ...table, variables });
    if (id)
      return runStep(over({ ...table.variables, SLURM_STEP_GRES: 'gres' }), await runningJob(id, session), session);
    const request = over({ ...requestVariables, ...table.variables });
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
