// Slurm counts tasks, and xce gives a job equal shares of some workers. This finds the share, and how many.
import { readTextFile } from '../../cli/input/text-file.js';
import type { Worker } from '../../client/index.js';
import { limits } from '../../protocol/limits.js';
import { mebibyte, parseCounted, parseGpus, parseMemory, parseSpan } from '../syntax/amounts.js';
import { expandHosts } from '../syntax/lists.js';
import { BadOption } from '../syntax/options.js';
import { leastOf, type Size } from './holdings.js';
import type { JobOptions } from './job-options.js';

export interface Shape {
  readonly nodes: number;
  readonly tasks: number;
  /** The rest is for each worker. */
  readonly cpus: number;
  readonly gpus: number;
  readonly gpuType: string | undefined;
  readonly memoryBytes: number | undefined;
  /** For an exclusive job, the least that it will hold on a worker. */
  readonly whole?: Size;
}

export const memoryOptions = ['mem', 'mem-per-cpu', 'mem-per-gpu'] as const;

/** As evenly as can be, with the first nodes taking what is over. */
export function spread(tasks: number, nodes: number): number[] {
  return Array.from({ length: nodes }, (_, node) => Math.floor(tasks / nodes) + Number(node < tasks % nodes));
}

/** A value with a slash names a file of hosts. */
export function hostsOf(options: JobOptions, name: 'nodelist' | 'exclude'): string[] | undefined {
  const source = (name === 'nodelist' && options.lastOf(name, 'nodefile')) || name;
  const hosts = options.read(source, (text) =>
    expandHosts(source === 'nodefile' || text.includes('/') ? readTextFile(text, 'file of hosts') : text),
  );
  return hosts?.length ? [...new Set(hosts)] : undefined;
}

/** The GPUs on each of `nodes` workers that has `tasksPerNode` tasks. Undefined if no option speaks of them. */
export function gpusOf(
  options: JobOptions,
  nodes: number,
  tasksPerNode: number,
): { count: number; type: string | undefined } | undefined {
  const generic = options.read('gres', parseCounted)?.filter(({ name }) => name === 'gpu') ?? [];
  const asked = [
    ...generic.map((gpus) => [gpus, 1] as const),
    [options.read('gpus-per-node', parseGpus), 1],
    [options.read('gpus-per-socket', parseGpus), 1],
    [options.read('gpus-per-task', parseGpus), tasksPerNode],
    [options.read('gpus', parseGpus), 1 / nodes],
  ] as const;
  if (asked.every(([gpus]) => !gpus)) return undefined;
  const types = [...new Set(asked.flatMap(([gpus]) => gpus?.type ?? []))];
  if (types.length > 1)
    throw new BadOption(`GPUs of several types are not supported by xce: choose one of ${types.join(', ')}`);
  // Rounded first, since a third of 3 must not come to more than 1.
  const counts = asked.map(([gpus, factor]) => Math.ceil(Number(((gpus?.count ?? 0) * factor).toFixed(6))));
  return { count: Math.max(...counts), type: types[0] };
}

/** Whether the options say how many tasks there are. */
export function countsTasks(options: JobOptions): boolean {
  return options.has('ntasks') || options.has('ntasks-per-node');
}

function memoryBytesOf(options: JobOptions, { cpus, gpus }: Size): number {
  const memory = options.lastOf(...memoryOptions) ?? 'mem';
  return (
    (options.read(memory, parseMemory) ?? 0) * { mem: 1, 'mem-per-cpu': cpus, 'mem-per-gpu': gpus }[memory] * mebibyte
  );
}

function tasksOn(options: JobOptions, nodes: number): number {
  const [tasks, perNode] = [options.count('ntasks'), options.count('ntasks-per-node', 0)];
  if (tasks ?? perNode) return tasks ?? nodes * Number(perNode);
  const [gpus, perTask] = [options.read('gpus', parseGpus), options.read('gpus-per-task', parseGpus)];
  if (gpus && perTask?.count) return Math.max(nodes, Math.floor(gpus.count / perTask.count));
  return nodes * ((options.count('ntasks-per-gpu') ?? 0) * (gpusOf(options, nodes, 1)?.count ?? 0) || 1);
}

function shapeOn(options: JobOptions, nodes: number): Shape {
  const tasks = tasksOn(options, nodes);
  const tasksPerNode = Math.ceil(tasks / nodes);
  const tasksPerGpu = countsTasks(options) && options.count('ntasks-per-gpu');
  const { count: gpus = tasksPerGpu ? Math.ceil(tasksPerNode / tasksPerGpu) : 0, type } =
    gpusOf(options, nodes, tasksPerNode) ?? {};
  const cpus = Math.max(
    (options.has('overcommit') ? 1 : tasksPerNode) * (options.count('cpus-per-task') ?? 1),
    gpus * (options.count('cpus-per-gpu') ?? 0),
    options.count('mincpus') ?? 0,
  );
  return {
    nodes,
    tasks,
    cpus,
    gpus,
    gpuType: gpus > 0 ? type : undefined,
    memoryBytes: memoryBytesOf(options, { cpus, gpus }) || undefined,
  };
}

function nodeSpanOf(options: JobOptions, warn: (text: string) => void): [least: number, most: number] {
  const [tasks, perNode] = [options.count('ntasks'), options.count('ntasks-per-node', 0)];
  const listed = hostsOf(options, 'nodelist')?.length;
  const span = options.read('nodes', parseSpan) ?? (listed ? [listed, listed] : undefined);
  if (span && tasks && tasks < span[0]) {
    warn(`can't run ${tasks} processes on ${span[0]} nodes, setting nnodes to ${tasks}`);
    return [tasks, tasks];
  }
  const needed = Math.ceil((tasks ?? 1) / (perNode || limits.ranksPerNode));
  const [least, most] = span ?? [needed, perNode ? needed : (tasks ?? options.read('gpus', parseGpus)?.count ?? 1)];
  return [Math.max(least, Math.min(needed, most)), Math.min(most, tasks ?? most)];
}

/** A GPU of the type `a100-sxm4` also passes for `a100`. */
export function fits({ cpus, gpus, gpuType, memoryBytes = 0 }: Shape, worker: Worker): boolean {
  const isOfType = (type: string): boolean => `${type}-`.toLowerCase().startsWith(`${gpuType}-`.toLowerCase());
  const offered = gpuType ? worker.gpuTypes.filter(isOfType).length : worker.gpus;
  return worker.cpus >= cpus && offered >= gpus && worker.memoryBytes >= memoryBytes;
}

/** Memory for each CPU or GPU counts all those of a worker, but rules out no worker that is large enough. */
function onWholeWorkers(options: JobOptions, shape: Shape, workers: readonly Worker[]): Shape {
  const hosts = workers.filter((worker) => fits(shape, worker));
  if (hosts.length === 0) return shape;
  const memoryBytes = Math.min(...hosts.map((host) => Math.min(memoryBytesOf(options, host), host.memoryBytes)));
  return { ...shape, memoryBytes: memoryBytes || undefined, whole: leastOf(hosts) };
}

function onFewest(options: JobOptions, [least, most]: readonly [number, number], workers: readonly Worker[]): Shape {
  for (let nodes = least; nodes <= Math.min(most, workers.length, limits.nodes); nodes++) {
    const shape = shapeOn(options, nodes);
    if (workers.filter((worker) => fits(shape, worker)).length >= nodes) return shape;
  }
  return shapeOn(options, least);
}

/** The fewest workers that are large enough. `listWorkers` is called only if the shape depends on them. */
export async function chooseShape(
  options: JobOptions,
  listWorkers: () => Promise<Worker[]>,
  warn: (text: string) => void,
): Promise<Shape> {
  const [least, most] = nodeSpanOf(options, warn);
  const workers = most > least || options.has('exclusive') ? await listWorkers() : [];
  const shape = onFewest(options, [least, most], workers);
  const [{ nodes, gpus }, total] = [shape, options.read('gpus', parseGpus)?.count];
  if (total && nodes * gpus > total)
    warn(`each of the ${nodes} nodes gets ${gpus} GPUs, so the job holds ${nodes * gpus} and not ${total}`);
  return options.has('exclusive') ? onWholeWorkers(options, shape, workers) : shape;
}
