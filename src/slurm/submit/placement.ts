// Where a step's tasks go. Steps of one job take turns at its CPUs and GPUs, so that `srun … &` in a loop fills the
// job's workers and no more.
import { createServer, type Server } from 'node:net';
import type { Job } from '../../client/index.js';
import { labelNames } from '../labels.js';
import { parseGpus, parseSpan } from '../syntax/amounts.js';
import { inBlocks, parseBinding, unbound, type Binding } from '../syntax/gpu-bind.js';
import { BadOption } from '../syntax/options.js';
import { leastOf, type Size } from './holdings.js';
import type { JobOptions } from './job-options.js';
import { gpusOf, hostsOf, spread } from './shape.js';

/** A larger step takes no turns, since each CPU costs a descriptor. */
const maxClaimedCpus = 2048;
const claimPollMs = 150;

/** What a step needs. */
export interface Demand {
  /** The workers that it may use. */
  readonly candidates: readonly string[];
  /** How many tasks go on each worker that it does use. */
  readonly counts: readonly number[];
  readonly cpusPerTask: number;
  /** What the job holds there. */
  sizeOn(worker: string): Size;
  readonly isOvercommitted: boolean;
  /** Undefined gives every task all the job's GPUs. */
  gpusFor(tasks: number): number | undefined;
  readonly binding: Binding;
  /** How many tasks in a row a worker gets before the next has its turn. */
  readonly tasksPerTurn: number;
}

/** A step's share of one worker. */
export interface Share {
  readonly worker: string;
  readonly tasks: number;
  readonly gpus: readonly number[] | undefined;
}

function candidatesOf(options: JobOptions, job: Job, first: number): string[] {
  const [listed, excluded] = [hostsOf(options, 'nodelist'), hostsOf(options, 'exclude')];
  const stranger = listed?.find((host) => !job.workers.includes(host));
  if (stranger) throw new Error(`Unable to create step for job ${job.number}: ${stranger} is not one of its nodes`);
  return job.workers.slice(first).filter((worker) => (listed?.includes(worker) ?? true) && !excluded?.includes(worker));
}

/** Only the first part is about workers. The rest is about sockets and cores, which are not bound. */
function parseDistribution(text: string): number | undefined {
  const [method = ''] = text.toLowerCase().split(/[:,]/);
  if (method === 'arbitrary') throw new BadOption('--distribution=arbitrary is not supported by xce: use --nodelist');
  if (/^(block|\*|(no)?pack)?$/.test(method)) return Infinity;
  return method === 'cyclic' ? 1 : Number(/^plane=(\d+)$/.exec(method)?.[1]) || undefined;
}

function inherited(env: NodeJS.ProcessEnv, name: string): number | undefined {
  return /^[1-9]\d{0,8}$/.test(env[name] ?? '') ? Number(env[name]) : undefined;
}

/** For a step on `nodes` workers that has no `--ntasks`. */
function usualTasks(options: JobOptions, job: Job, env: NodeJS.ProcessEnv, nodes: number, { gpus }: Size): number {
  const perNode = options.count('ntasks-per-node', 0);
  if (perNode) return perNode * nodes;
  const jobTasks = Number(job.labels[labelNames.tasks] ?? job.nodes * job.ranksPerNode);
  const counted = inherited(env, 'SLURM_NTASKS') ?? inherited(env, 'SLURM_NPROCS');
  const perGpu = options.count('ntasks-per-gpu');
  const stepGpus = gpusOf(options, nodes, 1)?.count ?? (counted ? 0 : gpus);
  if (perGpu && stepGpus) return perGpu * stepGpus * nodes;
  if (counted && counted !== jobTasks) return counted;
  const share = Math.min(jobTasks, nodes * job.ranksPerNode);
  const allowed = inherited(env, 'SLURM_NTASKS_PER_NODE');
  return allowed ? Math.min(allowed * nodes, counted ? share : Infinity) : share;
}

/** The job's GPUs for each task, or tasks for each GPU, hold for a step that says nothing of GPUs and has room. */
function gpuDemandOf(
  options: JobOptions,
  env: NodeJS.ProcessEnv,
  counts: readonly number[],
  { gpus }: Size,
): Pick<Demand, 'gpusFor' | 'binding'> {
  const [fullest = 1] = counts;
  const wantsNone = /^none$/i.test(options.get('gres') ?? '');
  const asked = (tasks: number): number | undefined => (wantsNone ? 0 : gpusOf(options, counts.length, tasks)?.count);
  const isSilent = asked(1) === undefined && !options.has('ntasks-per-gpu');
  const [jobPerTask, jobPerGpu] = [
    parseGpus(env.SLURM_GPUS_PER_TASK ?? '')?.count,
    inherited(env, 'SLURM_NTASKS_PER_GPU'),
  ];
  const perTask =
    options.read('gpus-per-task', parseGpus)?.count ??
    (isSilent && jobPerTask && jobPerTask * fullest <= gpus ? jobPerTask : undefined);
  const perGpu = options.count('ntasks-per-gpu') ?? jobPerGpu;
  const fitsPerGpu = perGpu && (!isSilent || fullest <= perGpu * gpus);
  const implied = perTask ? inBlocks(1, perTask) : perGpu ? inBlocks(perGpu, 1) : unbound;
  return {
    gpusFor: (tasks) =>
      perTask ? perTask * tasks : (asked(tasks) ?? (fitsPerGpu ? Math.ceil(tasks / perGpu) : undefined)),
    binding: options.read('gpu-bind', parseBinding) ?? implied,
  };
}

/** What the command line leaves open comes from the job's variables, which a script may have changed, and then from the job. */
export function demandOf(
  options: JobOptions,
  job: Job,
  env: NodeJS.ProcessEnv,
  sizeOn: Demand['sizeOn'],
  firstWorker = 0,
): Demand {
  const refuse = (why: string): never => {
    throw new Error(`Unable to create step for job ${job.number}: ${why}`);
  };
  const candidates = candidatesOf(options, job, firstWorker);
  const usualNodes = options.lastOf('nodelist', 'nodefile')
    ? Infinity
    : Math.min(...['SLURM_NNODES', 'SLURM_JOB_NUM_NODES'].map((name) => inherited(env, name) ?? Infinity));
  const [least = 1, most = usualNodes] = options.read('nodes', parseSpan) ?? [];
  if (least > candidates.length) throw new Error(`Only allocated ${candidates.length} nodes asked for ${least}`);
  const widest = Math.min(most, candidates.length);
  const size = leastOf(candidates.map(sizeOn));

  const perNode = options.count('ntasks-per-node', 0) || undefined;
  const tasks = options.count('ntasks') ?? usualTasks(options, job, env, widest, size);
  const nodes = Math.min(widest, tasks, Math.max(least, perNode ? Math.ceil(tasks / perNode) : widest));
  const counts = spread(tasks, nodes);
  const [fullest = 1] = counts;

  const isOvercommitted = options.has('overcommit') || env.SLURM_OVERCOMMIT === '1';
  const jobCpusPerTask = Number(job.labels[labelNames.cpusPerTask] ?? 1);
  const cpusPerTask = options.count('cpus-per-task') ?? (fullest * jobCpusPerTask <= size.cpus ? jobCpusPerTask : 1);
  if (!isOvercommitted && fullest * cpusPerTask > size.cpus) refuse('More processors requested than permitted');

  const { gpusFor, binding } = gpuDemandOf(options, env, counts, size);
  if ((gpusFor(fullest) ?? 0) > size.gpus) refuse('Invalid generic resource (gres) specification');
  const tasksPerTurn = options.read('distribution', parseDistribution) ?? Infinity;
  return { candidates, counts, cpusPerTask, sizeOn, isOvercommitted, gpusFor, binding, tasksPerTurn };
}

const upTo = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** For a step that overlaps the others. */
export function firstShares({ candidates, counts, gpusFor }: Demand): Share[] {
  return counts.map((tasks, place) => {
    const gpus = gpusFor(tasks);
    return { worker: candidates[place] ?? '', tasks, gpus: gpus === undefined ? undefined : upTo(gpus) };
  });
}

/**
 * A claim on a CPU or a GPU is an abstract socket, which the kernel frees however its process ends. So it binds the
 * sruns of one machine, which is where a script starts them.
 */
class Claims {
  private readonly servers: Server[] = [];

  constructor(private readonly prefix: string) {}

  /** The numbers of `wanted` things out of `total`, or undefined if too few are free. */
  async take(kind: string, wanted: number, total: number): Promise<number[] | undefined> {
    const taken: number[] = [];
    for (let index = 0; taken.length < wanted && wanted - taken.length <= total - index; index++)
      if (await this.tryClaim(`\0${this.prefix}/${kind}${index}`)) taken.push(index);
    return taken.length === wanted ? taken : undefined;
  }

  get count(): number {
    return this.servers.length;
  }

  releaseFrom(count: number): void {
    for (const server of this.servers.splice(count)) server.close();
  }

  private tryClaim(path: string): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const server = createServer((socket) => socket.destroy()).unref();
      server.on('error', (error: NodeJS.ErrnoException) =>
        error.code === 'EADDRINUSE' ? resolve(false) : reject(error),
      );
      server.listen({ path, exclusive: true }, () => resolve(this.servers.push(server) > 0));
    });
  }
}

async function tryShares(demand: Demand, job: Job, claims: Claims): Promise<Share[] | undefined> {
  const shares: Share[] = [];
  for (const worker of demand.candidates) {
    const tasks = demand.counts[shares.length];
    if (tasks === undefined) break;
    const [before, place, wanted] = [claims.count, job.workers.indexOf(worker), demand.gpusFor(tasks)];
    const size = demand.sizeOn(worker);
    const cpus = await claims.take(`${place}/cpu`, tasks * demand.cpusPerTask, size.cpus);
    const gpus = cpus && (await claims.take(`${place}/gpu`, wanted ?? 0, size.gpus));
    if (gpus) shares.push({ worker, tasks, gpus: wanted === undefined ? undefined : gpus });
    else claims.releaseFrom(before);
  }
  if (shares.length === demand.counts.length) return shares;
  claims.releaseFrom(0);
  return undefined;
}

/** Waits until other steps leave room, and holds it until this process ends. `onWait` may throw to give up. */
export async function claimShares(demand: Demand, job: Job, onWait: () => unknown): Promise<Share[]> {
  const cpus = demand.cpusPerTask * demand.counts.reduce((sum, tasks) => sum + tasks);
  if (demand.isOvercommitted || cpus > maxClaimedCpus) return firstShares(demand);
  // The time tells apart the jobs of two clusters that share a machine.
  const claims = new Claims(`xce-step/${job.id}.${job.attempt}/${Date.parse(job.submittedAt)}`);
  for (;;) {
    const shares = await tryShares(demand, job, claims);
    if (shares) return shares;
    await onWait();
    // At random, so that two steps that each got a part do not meet again.
    await new Promise((resolve) => setTimeout(resolve, claimPollMs * (0.5 + Math.random())));
  }
}

/** The tasks, in the order of their numbers. */
export function layOut(
  shares: readonly Share[],
  { sizeOn, binding, tasksPerTurn }: Demand,
): { worker: string; gpus: readonly number[] }[] {
  const tasks = shares.flatMap(({ worker, tasks, gpus = upTo(sizeOn(worker).gpus) }) =>
    upTo(tasks).map((place) => ({
      worker,
      place,
      gpus: binding(gpus, place),
    })),
  );
  return tasks.sort((a, b) => Math.floor(a.place / tasksPerTurn) - Math.floor(b.place / tasksPerTurn));
}
