// The options that describe a job, which sbatch, salloc and srun share.
import type { Options, OptionTable } from '../syntax/options.js';

const honoured = {
  account: 'A=',
  begin: 'b=',
  chdir: 'D=',
  clusters: 'M=',
  comment: '=',
  constraint: 'C=',
  'cpus-per-gpu': '=',
  'cpus-per-task': 'c=',
  dependency: 'd=',
  distribution: 'm=',
  exclude: 'x=',
  exclusive: '?',
  'gpu-bind': '=',
  gpus: 'G=',
  'gpus-per-node': '=',
  'gpus-per-socket': '=',
  'gpus-per-task': '=',
  gres: '=',
  help: 'h',
  hold: 'H',
  'job-name': 'J=',
  licenses: 'L=',
  'mail-type': '=',
  'mail-user': '=',
  mem: '=',
  'mem-per-cpu': '=',
  'mem-per-gpu': '=',
  mincpus: '=',
  nice: '?',
  nodefile: 'F=',
  nodelist: 'w=',
  nodes: 'N=',
  ntasks: 'n=',
  'ntasks-per-gpu': '=',
  'ntasks-per-node': '=',
  overcommit: 'O',
  partition: 'p=',
  priority: '=',
  qos: 'q=',
  quiet: 'Q',
  signal: '=',
  time: 't=',
  wckey: '=',
};

const hints = {
  'acctg-freq': '=',
  contiguous: '',
  'core-spec': 'S=',
  'cores-per-socket': '=',
  'cpu-freq': '=',
  'delay-boot': '=',
  'extra-node-info': 'B=',
  'get-user-env': '?',
  'gpu-freq': '=',
  'gres-flags': '=',
  hint: '=',
  'mcs-label': '=',
  'mem-bind': '=',
  network: '=',
  'no-kill': 'k?',
  'ntasks-per-core': '=',
  'ntasks-per-socket': '=',
  oversubscribe: 's',
  power: '=',
  prefer: '=',
  profile: '=',
  'sockets-per-node': '=',
  'spread-job': '',
  switches: '=',
  'thread-spec': '=',
  'threads-per-core': '=',
  'time-min': '=',
  tmp: '=',
  'use-min-nodes': '',
  verbose: 'v',
  'wait-all-nodes': '=',
};

const refused = {
  bb: ['=', 'stage files in the script'],
  bbf: ['=', 'stage files in the script'],
  'cluster-constraint': ['=', 'there is one cluster'],
  container: ['=', 'start the container in the script'],
  deadline: ['=', 'use --time, and cancel a job that is late'],
  gid: ['=', "a job runs as its token's owner"],
  reboot: ['', 'workers are not rebooted'],
  reservation: ['=', 'ask for a partition of its own'],
  uid: ['=', "a job runs as its token's owner"],
} as const;

const aliases = { cluster: 'clusters', 'tasks-per-node': 'ntasks-per-node' } as const;

export const jobOptions = { honoured, hints, refused, aliases, stopsAtOperand: true } satisfies OptionTable;

export type JobOption = keyof typeof honoured;
export type JobOptions = Pick<Options<JobOption>, 'given' | 'has' | 'get' | 'list' | 'read' | 'count' | 'lastOf'>;

const variableEndings: Readonly<Record<string, JobOption>> = {
  ACCOUNT: 'account',
  CLUSTERS: 'clusters',
  CONSTRAINT: 'constraint',
  CPUS_PER_GPU: 'cpus-per-gpu',
  DISTRIBUTION: 'distribution',
  EXCLUSIVE: 'exclusive',
  GPU_BIND: 'gpu-bind',
  GPUS: 'gpus',
  GPUS_PER_NODE: 'gpus-per-node',
  GPUS_PER_TASK: 'gpus-per-task',
  GRES: 'gres',
  JOB_NAME: 'job-name',
  MEM_PER_CPU: 'mem-per-cpu',
  MEM_PER_GPU: 'mem-per-gpu',
  MEM_PER_NODE: 'mem',
  OVERCOMMIT: 'overcommit',
  PARTITION: 'partition',
  QOS: 'qos',
  SIGNAL: 'signal',
  TIMELIMIT: 'time',
  WCKEY: 'wckey',
};

function prefixed<Name>(prefix: string, endings: Readonly<Record<string, Name>>): Record<string, Name> {
  return Object.fromEntries(Object.entries(endings).map(([ending, name]) => [`${prefix}_${ending}`, name]));
}

/** Each command reads the same variables under a prefix of its own, as in SBATCH_PARTITION. */
export function jobVariables(prefix: string): Record<string, JobOption> {
  return { SLURM_CLUSTERS: 'clusters', ...prefixed(prefix, variableEndings) };
}

export function refusedJobVariables(prefix: string): Record<string, keyof typeof refused> {
  return prefixed(prefix, { BURST_BUFFER: 'bb', CONTAINER: 'container', RESERVATION: 'reservation' } as const);
}
