import type { Client, JobState } from '../../client/index.js';
import { hasEnded } from '../../protocol/job-states.js';
import {
  minJobAgeMs,
  noJson,
  PlainError,
  repeating,
  requireOwnCluster,
  writeLines,
  type Session,
  type SlurmCommand,
} from '../command.js';
import {
  columnsByLetter,
  columnsByName,
  sorted,
  sortOrder,
  tableLines,
  type Column,
  type Field,
} from '../report/columns.js';
import { among, getJobs, listFields, only, parseJobIds, unfold } from '../report/job-rows.js';
import * as view from '../report/job-view.js';
import type { FullJob, SlurmState } from '../report/job-view.js';
import { briefColumns, queueColumns } from '../report/queue-fields.js';
import { expandHosts } from '../syntax/lists.js';
import { withVariables, type Options } from '../syntax/options.js';
import { dateLine } from '../syntax/times.js';

const table = {
  honoured: {
    account: 'A=',
    array: 'r',
    clusters: 'M=',
    format: 'o=',
    Format: 'O=',
    iterate: 'i=',
    jobs: 'j?',
    licenses: 'L=',
    long: 'l',
    me: '',
    name: 'n=',
    nodelist: 'w=',
    noheader: 'h',
    partition: 'p=',
    qos: 'q=',
    sort: 'S=',
    start: '',
    states: 't=',
    steps: 's?',
    user: 'u=',
  },
  hints: {
    all: 'a',
    'array-unique': '',
    federation: '',
    hide: '',
    local: '',
    noconvert: '',
    'only-job-state': '',
    priority: 'P',
    sibling: '',
    verbose: 'v',
  },
  refused: { json: noJson, reservation: ['R=', 'there are no reservations'], yaml: noJson },
  aliases: { accounts: 'account', nodes: 'nodelist', partitions: 'partition', users: 'user' },
  variables: {
    SLURM_CLUSTERS: 'clusters',
    SQUEUE_ACCOUNT: 'account',
    SQUEUE_ARRAY: 'array',
    SQUEUE_FORMAT: 'format',
    SQUEUE_FORMAT2: 'Format',
    SQUEUE_LICENSES: 'licenses',
    SQUEUE_NAMES: 'name',
    SQUEUE_PARTITION: 'partition',
    SQUEUE_QOS: 'qos',
    SQUEUE_SORT: 'sort',
    SQUEUE_STATES: 'states',
    SQUEUE_USERS: 'user',
  },
} as const;

type Given = Options<keyof typeof table.honoured>;

/** How many of the latest jobs to end the controller has at hand, and how many of them may still be stopping. */
const latestEnded = { all: 1000, stopping: 200 };

const formats = {
  usual: '%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R',
  long: '%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R',
  start: '%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R',
  steps: '%.15i %.8j %.9P %.8u %.9M %N',
};
/** Nextflow's. It looks for each task by its id, and does not read ranges. */
const formatOfEachTask = '%i %t';

function columnsOf(options: Given): Column<FullJob>[] {
  const style = options.lastOf('format', 'Format', 'long');
  if (style === 'Format') return columnsByName(queueColumns, options.get(style) ?? '');
  const standard = formats[options.lastOf('start', 'steps') ?? (style === 'long' ? style : 'usual')];
  const columns = columnsByLetter(queueColumns, (style === 'format' && options.get(style)) || standard);
  if (!options.has('steps')) return columns;
  return columns.map((column) =>
    column.field[0].startsWith('i ') ? { ...column, field: ['i', 'STEPID', column.field[2]] } : column,
  );
}

interface Listing {
  readonly fields: readonly (typeof view.allFields)[number][];
  readonly wanted: readonly SlurmState[];
  readonly filter: { readonly owner?: string; readonly queue?: string; readonly name?: string };
}

function isRecent({ finishedAt, stopping }: FullJob): boolean {
  return finishedAt === null || stopping !== null || Date.now() - Date.parse(finishedAt) < minJobAgeMs;
}

/** The unfinished jobs come first, so that one which ends meanwhile is in either list. */
async function listRecent(client: Client, { fields, wanted, filter }: Listing): Promise<FullJob[]> {
  const list = (query: Parameters<typeof listFields>[2]): Promise<FullJob[]> => listFields(client, fields, query);
  const unfinished = await list({ ...filter, states: ['pending', 'starting', 'running'] });
  const ends = view.statesBehind(wanted.filter((state) => state !== 'COMPLETING')).filter(hasEnded);
  const limit = ends.length > 0 ? latestEnded.all : latestEnded.stopping;
  const latest = (await list({ order: 'ended', limit })).filter(isRecent);
  const hasMore = ends.length > 0 && latest.length === limit;
  const earlier = hasMore ? await list({ ...filter, states: ['done', 'failed', 'cancelled'] }) : [];
  const isShown = (job: FullJob): boolean => ends.length > 0 || job.stopping !== null || Boolean(job.tasks);
  const jobs = new Map<string, FullJob>();
  for (const some of [unfinished, latest.filter(isShown), earlier.filter(isRecent)])
    for (const job of some) jobs.set(job.id, job);
  return [...jobs.values()];
}

async function rowsOf(options: Given, needed: readonly Field<FullJob>[], session: Session): Promise<FullJob[]> {
  const usual = options.has('start') ? ['PD'] : options.has('steps') ? ['R'] : ['PD', 'R', 'CG'];
  const wanted = view.parseStates(options.list('states') ?? usual);
  // The ids of `-j` may be a word of their own.
  const idTexts = [options.get('jobs') ?? '', options.get('steps') ?? '', ...options.operands];
  const ids = parseJobIds(idTexts.map((text) => text.replaceAll('.batch', '')));
  const [partitions, names, hosts] = [
    options.list('partition'),
    options.list('name'),
    options.read('nodelist', expandHosts),
  ];
  const [client, caller] = [await session.client(), await session.caller()];
  const users = options.list('user');
  const owners = options.lastOf('me', 'user') === 'me' ? [caller.owner] : users && (await session.ownersOf(users));

  const isBrief =
    needed.every((field) => field[0] === '' || briefColumns.some(([, , value]) => value === field[2])) &&
    !options.lastOf('account', 'qos', 'licenses');
  const filter = { owner: only(owners), queue: only(partitions), name: only(names) };
  const jobs =
    ids.length > 0
      ? await getJobs(client, ids)
      : await listRecent(client, { fields: isBrief ? view.briefFields : view.allFields, wanted, filter });
  if (ids.length === 1 && jobs.length === 0) throw new PlainError('slurm_load_jobs error: Invalid job id specified');

  const filters = [
    among<FullJob>(owners, (job) => job.owner),
    among<FullJob>(partitions, (job) => job.queue),
    among<FullJob>(names, (job) => job.name),
    among(options.list('qos'), view.qosOf),
    among<FullJob>(options.list('licenses'), (job) => Object.keys(job.resources)),
  ];
  const states: JobState[] = view.statesBehind(wanted);
  const isCompact = !options.has('array') && options.get('format') !== formatOfEachTask;
  const rows = await unfold(
    session,
    jobs.filter((job) => filters.every((passes) => passes(job))),
    { states, isCompact },
  );
  return rows
    .filter((row) => wanted.includes(view.queueStateOf(row)) && (ids.length > 0 || isRecent(row)))
    .filter(among(hosts, view.hostsOf))
    .filter(among(options.list('account'), view.accountOf));
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: '',
  options: table,
  run(given, session) {
    const options = withVariables(given, table);
    requireOwnCluster(options.list('clusters'));
    const [stray] = options.lastOf('jobs', 'steps') ? [] : options.operands;
    if (stray !== undefined) throw new Error(`Unrecognized option: ${stray}`);
    const columns = columnsOf(options);
    const order = sortOrder(queueColumns, options.list('sort') ?? (options.has('start') ? ['S'] : ['P', 't', '-Q']));
    const hasHeader = !options.has('noheader');
    return repeating(options.count('iterate'), async () => {
      const jobs = await rowsOf(
        options,
        [...columns, ...order].map(({ field }) => field),
        session,
      );
      // Of a job's steps, the cluster keeps only the script.
      const rows = options.has('steps') ? jobs.map((job) => ({ ...job, id: `${job.id}.batch`, name: 'batch' })) : jobs;
      const date = hasHeader && options.lastOf('long', 'iterate') ? [dateLine()] : [];
      writeLines([...date, ...tableLines(columns, sorted(rows, order), hasHeader)]);
    });
  },
};
