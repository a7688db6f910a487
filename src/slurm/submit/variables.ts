// What a job finds in its environment, and the names of its files.
import { hostname } from 'node:os';
import { garbledVariables } from '../../cli/input/own-process.js';
import { clusterName, type Session } from '../command.js';
import { defaultQos } from '../labels.js';
import { parseMemory } from '../syntax/amounts.js';
import { compressCounts } from '../syntax/lists.js';
import type { JobOptions } from './job-options.js';
import { countsTasks, memoryOptions, spread, type Shape } from './shape.js';

export type Variables = Record<string, string>;

/** They describe one job, so a job that it submits must not inherit them. */
const ofOneJob =
  /^SLURM(D_NODENAME$|_(JOB|ARRAY_|STEP|MEM_PER_|THREADS_PER_|NTASKS|GPUS|CPUS_|SUBMIT_|NODE|(NNODES|NPROCS|PROCID|LOCALID|GTIDS|TASKS_PER_NODE|RESTART_COUNT|DISTRIBUTION|OVERCOMMIT)$))/;

export function defined(variables: Readonly<Record<string, string | number | false | undefined>>): Variables {
  const entries = Object.entries(variables).filter(([, value]) => value !== undefined && value !== false);
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

export function withoutJob(variables: NodeJS.ProcessEnv): Variables {
  // Most shells have none, and are spared compiling the pattern.
  const isKept = (name: string): boolean => !name.startsWith('SLURM') || !ofOneJob.test(name);
  return defined(Object.fromEntries(Object.entries(variables).filter(([name]) => isKept(name))));
}

/** What `--export` lets through: `ALL`, `NONE`, or names and `NAME=value`, with or without `ALL`. Slurm's own always pass. */
export function exported(choice: string | undefined, session: Session): Variables {
  const items: string[] = choice ? (choice.match(/(?:[^,"']|"[^"]*"|'[^']*'|["'])+/g) ?? []) : ['ALL'];
  const isAll = items.some((item) => item.toUpperCase() === 'ALL');
  const garbled = garbledVariables();
  if (isAll && garbled.length > 0) session.warn(`the job will not get ${garbled.join(', ')}, which is not UTF-8`);
  const inherited = Object.entries(process.env).filter(
    ([name]) =>
      (isAll || items.includes(name) || /^(XCE_)?SLURM/.test(name)) &&
      (!name.startsWith('XCE_') || name.startsWith('XCE_SLURM_')) &&
      !garbled.includes(name),
  );
  const assigned = items
    .filter((item) => item.includes('='))
    .flatMap((item) => {
      const [, name, , value] = /^([^=]+)=(["']?)(.*)\2$/s.exec(item) ?? [];
      return name === undefined ? [] : [[name, value]];
    });
  // Slurm would give a login's PATH, which has its commands on it.
  const PATH = [session.folder ?? [], '/usr/local/bin:/usr/bin:/bin'].flat().join(':');
  return { PATH, TMPDIR: '/tmp', ...Object.fromEntries([...inherited, ...assigned]) };
}

/** They bind nothing here, but scripts work out their threads from them. */
const passedHints = ['ntasks-per-core', 'ntasks-per-socket', 'threads-per-core'];

function variableOf([name, value]: readonly [string, string]): [string, string] {
  return [`SLURM_${name.toUpperCase().replaceAll('-', '_')}`, value];
}

/** Those that are known at the submit. */
export function requestVariables(options: JobOptions, shape: Shape, user: string): Variables {
  const { tasks, nodes, whole } = shape;
  const { gpus } = whole ?? shape;
  const isCounted = countsTasks(options) || tasks > nodes;
  // With no count of tasks, whole workers have as many as they have room for.
  const room = whole && !isCounted ? nodes * Math.floor(whole.cpus / (options.count('cpus-per-task') ?? 1)) : 0;
  const memory = options.lastOf(...memoryOptions);
  const mebibytes = memory && options.read(memory, parseMemory);
  return defined({
    SLURM_CLUSTER_NAME: clusterName,
    SLURM_SUBMIT_DIR: process.cwd(),
    SLURM_SUBMIT_HOST: hostname(),
    SLURM_JOB_USER: user,
    SLURM_JOB_UID: process.getuid?.(),
    SLURM_JOB_GID: process.getgid?.(),
    SLURM_JOB_ACCOUNT: options.get('account') || user,
    SLURM_JOB_QOS: options.get('qos') || defaultQos,
    SLURM_JOB_DEPENDENCY: options.get('dependency'),
    SLURM_JOB_NUM_NODES: nodes,
    SLURM_NNODES: nodes,
    SLURM_NTASKS: isCounted && tasks,
    SLURM_NPROCS: isCounted && tasks,
    SLURM_NTASKS_PER_NODE: options.get('ntasks-per-node'),
    SLURM_NTASKS_PER_GPU: options.get('ntasks-per-gpu'),
    ...Object.fromEntries(options.given.filter(([name]) => passedHints.includes(name)).map(variableOf)),
    SLURM_TASKS_PER_NODE: compressCounts(spread(Math.max(tasks, room), nodes)),
    SLURM_CPUS_PER_TASK: options.get('cpus-per-task'),
    SLURM_CPUS_PER_GPU: options.get('cpus-per-gpu'),
    SLURM_MEM_PER_NODE: memory === 'mem' && mebibytes,
    SLURM_MEM_PER_CPU: memory === 'mem-per-cpu' && mebibytes,
    SLURM_MEM_PER_GPU: memory === 'mem-per-gpu' && mebibytes,
    SLURM_GPU_BIND: options.get('gpu-bind'),
    SLURM_GPUS: options.get('gpus'),
    SLURM_GPUS_PER_NODE: options.get('gpus-per-node'),
    SLURM_GPUS_PER_TASK: options.get('gpus-per-task'),
    SLURM_GPUS_ON_NODE: gpus > 0 && gpus,
    SLURM_DISTRIBUTION: options.get('distribution'),
    SLURM_OVERCOMMIT: options.has('overcommit') && 1,
  });
}

/** Those that are known once the job has its workers. */
export function allocationPatterns({ nodes }: Shape): Variables {
  return {
    SLURM_JOB_ID: '{number}',
    SLURM_JOBID: '{number}',
    SLURM_JOB_NAME: '{name}',
    SLURM_JOB_PARTITION: '{queue}',
    SLURM_JOB_NODELIST: '{workers}',
    SLURM_NODELIST: '{workers}',
    SLURM_JOB_CPUS_PER_NODE: nodes > 1 ? `{cpus}(x${nodes})` : '{cpus}',
  };
}

/** Those of any process on a worker. */
export const workerPatterns: Variables = {
  HOSTNAME: '{worker}',
  SLURMD_NODENAME: '{worker}',
  SLURM_TOPOLOGY_ADDR: '{worker}',
  SLURM_CPUS_ON_NODE: '{cpus}',
};

/** A pattern of xce's that stands for just this text. */
export function literal(text: string): string {
  return text.replaceAll('{', '{brace}');
}

/** Reads `--open-mode`. */
export function isTruncating(mode: string): boolean | undefined {
  return /^[at]/i.test(mode) ? /^t/i.test(mode) : undefined;
}

export interface FileOwner {
  readonly user: string;
  readonly isArray: boolean;
  /** Absent for the batch script. */
  readonly step?: { readonly id: number; readonly node: number };
}

/** What `%a` is outside an array. */
export const noTask = 4294967294;
const maxPadding = 10;

/** Turns `%j` and its kin into xce's fields. A backslash turns them all off. */
export function filePattern(text: string, { user, isArray, step }: FileOwner): string {
  if (text.toLowerCase() === 'none') return '/dev/null';
  if (text.includes('\\')) return literal(text.replaceAll('\\', ''));
  return literal(text).replace(/%(\d*)(.)/g, (whole, digits: string, letter: string) => {
    const width = Math.min(Number(digits), maxPadding);
    const field = (name: string): string => `{${name}${width || ''}}`;
    const padded = (value: number): string => String(value).padStart(width, '0');
    const meanings: Variables = {
      '%': '%',
      A: field('job'),
      a: isArray ? field('task') : padded(noTask),
      J: field('number') + (step ? `.${step.id}` : ''),
      j: field('number'),
      N: '{worker}',
      n: padded(step?.node ?? 0),
      s: step ? padded(step.id) : 'batch',
      t: field('rank'),
      u: literal(user),
      x: '{name}',
    };
    return meanings[letter] ?? whole;
  });
}
