import type { Queue, Worker } from '../../client/index.js';
import { noJson, repeating, requireOwnCluster, slurmVersion, writeLines, type SlurmCommand } from '../command.js';
import {
  columnsByLetter,
  columnsByName,
  sorted,
  sortOrder,
  tableLines,
  type Column,
  type Field,
} from '../report/columns.js';
import { among } from '../report/job-rows.js';
import * as view from '../report/node-view.js';
import { compressHosts, expandHosts, sortHosts } from '../syntax/lists.js';
import { withVariables, type Options } from '../syntax/options.js';
import { dateLine, shortDuration } from '../syntax/times.js';

const table = {
  honoured: {
    clusters: 'M=',
    dead: 'd',
    exact: 'e',
    format: 'o=',
    Format: 'O=',
    iterate: 'i=',
    'list-reasons': 'R',
    long: 'l',
    Node: 'N',
    nodes: 'n=',
    noheader: 'h',
    partition: 'p=',
    reservation: 'T',
    responding: 'r',
    sort: 'S=',
    states: 't=',
    summarize: 's',
  },
  hints: { all: 'a', federation: '', hide: '', local: '', noconvert: '', verbose: 'v' },
  refused: { json: noJson, yaml: noJson },
  variables: { SINFO_FORMAT: 'format', SINFO_PARTITION: 'partition', SINFO_SORT: 'sort', SLURM_CLUSTERS: 'clusters' },
} as const;

type Given = Options<keyof typeof table.honoured>;

/** Workers that are alike in all the columns that are shown. */
interface Group {
  readonly queue: Queue;
  readonly workers: Worker[];
}

const formats = {
  usual: ['%#P %.5a %.10l %.6D %.6t %N', '%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N'],
  Node: ['%#N %.6D %#P %6t', '%#N %.6D %#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E'],
  summarize: ['%#P %.5a %.10l %.16F %N', '%#P %.5a %.10l %.16F %N'],
  'list-reasons': ['%20E %9u %19H %N', '%20E %12U %19H %6t %N'],
};

const ofFirst =
  (value: (worker: Worker) => string | number, absent = 'n/a') =>
  ({ workers: [first] }: Group) =>
    first ? value(first) : absent;
const sum = (workers: readonly Worker[], value: (worker: Worker) => number): number =>
  workers.reduce((total, worker) => total + value(worker), 0);
const isOut = (worker: Worker): boolean => view.outageOf(worker) !== undefined;
const starred = (text: string, worker: Worker): string => (view.isResponding(worker) ? text : `${text}*`);

/** The least, with a plus if some have more. */
function least(value: (worker: Worker) => number): Field<Group>[2] {
  return ({ workers }) => {
    const [first = 0, ...others] = [...new Set(workers.map(value))].sort((a, b) => a - b);
    return others.length > 0 ? `${first}+` : String(first);
  };
}

/** Allocated, idle, other and all. */
function tally(
  workers: readonly Worker[],
  used: (worker: Worker) => number,
  size: (worker: Worker) => number,
): number[] {
  const unused = (some: Worker[]): number => sum(some, size) - sum(some, used);
  return [
    sum(workers, used),
    unused(workers.filter((worker) => !isOut(worker))),
    unused(workers.filter(isOut)),
    sum(workers, size),
  ];
}

const nodeTally = ({ workers }: Group): number[] =>
  tally(
    workers,
    ({ running }) => Math.sign(running),
    () => 1,
  );

/** These sum a group up, so they do not split one. */
const sums: readonly Field<Group>[] = [
  ['A NodeAI', 'NODES(A/I)', (group) => nodeTally(group).slice(0, 2).join('/')],
  [
    'C CPUsState',
    'CPUS(A/I/O/T)',
    ({ workers }) =>
      tally(
        workers,
        ({ usedCpus }) => usedCpus,
        ({ cpus }) => cpus,
      ).join('/'),
  ],
  ['D Nodes', 'NODES', ({ workers }) => workers.length],
  ['F NodeAIOT', 'NODES(A/I/O/T)', (group) => nodeTally(group).join('/')],
  ['N NodeList', 'NODELIST', ({ workers }) => compressHosts(sortHosts(workers.map(({ name }) => name)))],
];

/** These split a group only with `--exact`. */
const sizes: readonly Field<Group>[] = [
  ['c CPUs', 'CPUS', least(({ cpus }) => cpus)],
  ['e FreeMem', 'FREE_MEM', least((worker) => view.inMebibytes(worker.memoryBytes - worker.usedMemoryBytes))],
  ['m Memory', 'MEMORY', least((worker) => view.inMebibytes(worker.memoryBytes))],
  ['X Sockets', 'SOCKETS', least(({ cpus }) => cpus)],
  ['z SocketCoreThread', 'S:C:T', (group) => `${least(({ cpus }) => cpus)(group)}:1:1`],
];

/** What xce has no notion of, as Slurm prints it when it is not in use. */
const unused = [
  ['B MaxCPUsPerNode', 'MAX_CPUS_PER_NODE', 'UNLIMITED'],
  ['d Disk', 'TMP_DISK', '0'],
  ['g Groups', 'GROUPS', 'all'],
  ['h OverSubscribe', 'OVERSUBSCRIBE', 'NO'],
  ['H TimeStamp', 'TIMESTAMP', 'Unknown'],
  ['I PriorityJobFactor', 'PRIO_JOB_FACTOR', '1'],
  ['M PreemptMode', 'PREEMPT_MODE', 'N/A'],
  ['O CPUsLoad', 'CPU_LOAD', 'N/A'],
  ['r Root', 'ROOT', 'no'],
  ['s Size', 'JOB_SIZE', '1-infinite'],
  ['S AllocNodes', 'ALLOCNODES', 'all'],
  ['u User', 'USER', 'Unknown'],
  ['U UserLong', 'USER', 'Unknown'],
  ['v Version', 'VERSION', slurmVersion],
  ['V Cluster', 'CLUSTER', 'N/A'],
  ['w Weight', 'WEIGHT', '1'],
  ['Y Cores', 'CORES', '1'],
  ['Z Threads', 'THREADS', '1'],
  ['Comment', 'COMMENT', '(null)'],
  ['Extra', 'EXTRA', '(null)'],
  ['Port', 'PORT', 'N/A'],
] as const;

const features = ofFirst(({ labels }) => labels.join() || '(null)');

const stateRank = ({ workers: [first] }: Group): number =>
  first ? -Object.keys(view.nodeStates).indexOf(view.nodeStateOf(first)) : 0;

const fields: readonly Field<Group>[] = [
  ...sums,
  ...sizes,
  ['a Available', 'AVAIL', ({ queue }) => view.partitionStateOf(queue).slice(0, 5)],
  ['b Features_act', 'ACTIVE_FEATURES', features],
  ['E Reason', 'REASON', ofFirst((worker) => view.outageOf(worker) ?? 'none')],
  ['f Features', 'AVAIL_FEATURES', features],
  ['G Gres', 'GRES', ofFirst(view.nodeGresOf, '(null)')],
  [
    'l Time',
    'TIMELIMIT',
    ({ queue: { maxTimeLimitMs } }) => (maxTimeLimitMs ? shortDuration(maxTimeLimitMs) : 'infinite'),
  ],
  [
    'L DefaultTime',
    'DEFAULTTIME',
    ({ queue: { defaultTimeLimitMs } }) => (defaultTimeLimitMs ? shortDuration(defaultTimeLimitMs) : 'n/a'),
  ],
  ['n NodeHost', 'HOSTNAMES', ofFirst(({ name }) => name)],
  ['o NodeAddr', 'NODE_ADDR', ofFirst(({ name }) => name)],
  ['p PriorityTier Priority', 'PRIO_TIER', ({ queue }) => queue.priority],
  ['P Partition', 'PARTITION', ({ queue }) => queue.name + (view.isDefault(queue) ? '*' : '')],
  ['R PartitionName', 'PARTITION', ({ queue }) => queue.name],
  [
    't StateCompact',
    'STATE',
    ofFirst((worker) => starred(view.nodeStates[view.nodeStateOf(worker)], worker)),
    stateRank,
  ],
  ['T StateLong StateComplete', 'STATE', ofFirst((worker) => starred(view.nodeStateOf(worker), worker)), stateRank],
  ['AllocMem', 'ALLOCMEM', ofFirst((worker) => view.inMebibytes(worker.usedMemoryBytes))],
  ['GresUsed', 'GRES_USED', ofFirst(view.usedGresOf, '(null)')],
  ...unused.map(([names, title, value]) => [names, title, () => value] as const),
];

/** The states that no worker has can be asked for too. */
const otherStates = /^(comp|fail|future|maint|no_respond|npc|perfctrs|planned|power|reboot|resv|reserved|unk)/;

function hasState(word: string): (worker: Worker) => boolean {
  const name = word.toLowerCase();
  if (name === 'all') return () => true;
  if (name === 'drain') return (worker) => view.nodeStateOf(worker).startsWith(name);
  if (name === 'no_respond') return (worker) => !view.isResponding(worker);
  const [state] = Object.entries(view.nodeStates).find((names) => names.includes(name)) ?? [];
  if (!state && !otherStates.test(name)) throw new Error(`Invalid node state specified: ${word}`);
  const states = state === 'allocated' ? [state, 'mixed'] : [state];
  return (worker) => states.includes(view.nodeStateOf(worker));
}

function chosenWorkers(options: Given, workers: readonly Worker[]): Worker[] {
  const states = options.list('states')?.map(hasState);
  const liveness = options.lastOf('dead', 'responding');
  return workers
    .filter(among(options.read('nodes', expandHosts), ({ name }) => name))
    .filter((worker) => states?.some((has) => has(worker)) ?? (!options.has('list-reasons') || isOut(worker)))
    .filter((worker) => !liveness || view.isResponding(worker) === (liveness === 'responding'));
}

function columnsOf(options: Given, queues: readonly Queue[], workers: readonly Worker[]): Column<Group>[] {
  const style = options.lastOf('format', 'Format');
  if (style === 'Format') return columnsByName(fields, options.get(style) ?? '');
  const standard = formats[options.lastOf('Node', 'summarize', 'list-reasons') ?? 'usual'][Number(options.has('long'))];
  const widest = (named: readonly { name: string }[], title: string): number =>
    named.reduce((width, { name }) => Math.max(width, name.length), title.length);
  const format = (options.get('format') ?? standard ?? '')
    .replaceAll('%#N', `%${widest(workers, 'NODELIST ')}N`)
    .replace(/%#([PR])/g, `%${options.has('Node') ? '.' : ''}${widest(queues, 'PARTITION')}$1`);
  return columnsByLetter(fields, format);
}

function groupsOf(
  options: Given,
  columns: readonly Column<Group>[],
  queues: readonly Queue[],
  all: readonly Worker[],
): Group[] {
  const workers = chosenWorkers(options, all);
  const splitting = columns
    .map(({ field }) => field)
    .filter((field) => !sums.includes(field) && (options.has('exact') || !sizes.includes(field)));
  const groups = new Map<string, Group>();
  for (const queue of queues.filter(among(options.list('partition'), ({ name }) => name))) {
    const members = view.workersIn(queue, workers);
    const showsEmpty =
      members.length === 0 &&
      !options.lastOf('Node', 'list-reasons') &&
      splitting.some(([, title]) => title === 'PARTITION');
    if (showsEmpty) groups.set(queue.name, { queue, workers: [] });
    for (const worker of members) {
      const values = splitting.map(([, , value]) => value({ queue, workers: [worker] }));
      const key = JSON.stringify(options.has('Node') ? [worker.name, queue.name] : values);
      const group = groups.get(key) ?? { queue, workers: [] };
      if (!group.workers.includes(worker)) group.workers.push(worker);
      groups.set(key, group);
    }
  }
  return [...groups.values()];
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: '',
  options: table,
  async run(given, session) {
    const options = withVariables(given, table);
    requireOwnCluster(options.list('clusters'));
    const order = sortOrder(
      fields,
      options.list('sort')?.map((key) => key.replace('#', '')) ?? (options.has('Node') ? ['N'] : ['R', '-t']),
    );
    const hasHeader = !options.has('noheader');
    const client = await session.client();
    return repeating(options.count('iterate'), async () => {
      const [{ queues }, { workers }] = await Promise.all([client.listQueues(), client.listWorkers()]);
      if (options.has('reservation')) return writeLines(hasHeader ? ['No reservations in the system'] : []);
      const columns = columnsOf(options, queues, workers);
      const date = hasHeader && options.lastOf('long', 'iterate') ? [dateLine()] : [];
      writeLines([
        ...date,
        ...tableLines(columns, sorted(groupsOf(options, columns, queues, workers), order), hasHeader),
      ]);
    });
  },
};
