import { print } from '../../cli/terminal/output.js';
import { jobStates } from '../../protocol/job-states.js';
import { clusterName, noJson, requireOwnCluster, writeLines, type Session, type SlurmCommand } from '../command.js';
import { ledgerColumns, ledgerLines, type LedgerField } from '../report/columns.js';
import { among, getJobs, listFields, only, parseJobIds, unfold } from '../report/job-rows.js';
import * as view from '../report/job-view.js';
import type { FullJob, SlurmState } from '../report/job-view.js';
import { priorityOf } from '../report/queue-fields.js';
import { formatMemory, parseSpan } from '../syntax/amounts.js';
import { compare, compressHosts, expandHosts } from '../syntax/lists.js';
import { BadOption, type Options } from '../syntax/options.js';
import {
  fineDuration,
  formatMoment,
  longDuration,
  minuteMs,
  parseMoment,
  parseTimeLimit,
  secondMs,
} from '../syntax/times.js';

const table = {
  honoured: {
    accounts: 'A=',
    allocations: 'X',
    allusers: 'a',
    array: '',
    'batch-script': 'B',
    brief: 'b',
    clusters: 'M=',
    constraints: 'C=',
    delimiter: '=',
    duplicates: 'D',
    endtime: 'E=',
    format: 'o=',
    help: 'h',
    helpformat: 'e',
    jobs: 'j=',
    long: 'l',
    name: '=',
    ncpus: 'I=',
    nnodes: 'i=',
    nodelist: 'N=',
    noheader: 'n',
    parsable: 'p',
    parsable2: 'P',
    partition: 'r=',
    qos: 'q=',
    reason: 'R=',
    starttime: 'S=',
    state: 's=',
    'timelimit-max': 'K=',
    'timelimit-min': 'k=',
    truncate: 'T',
    units: '=',
    user: 'u=',
    wckeys: 'W=',
  },
  hints: {
    allclusters: 'L',
    completion: 'c',
    federation: '',
    local: '',
    noconvert: '',
    'use-local-uid': '',
    verbose: 'v',
    'whole-hetjob': '?',
  },
  refused: {
    associations: ['x=', 'use --accounts'],
    'env-vars': ['', '`xce show --json` has them'],
    file: ['f=', 'the cluster keeps the records'],
    flags: ['F=', 'how a job came to start is not kept'],
    gid: ['g=', 'use --user'],
    group: ['=', 'use --user'],
    json: noJson,
    yaml: noJson,
  },
  aliases: { fields: 'format', states: 'state', uid: 'user', users: 'user' },
} as const;

type Given = Options<keyof typeof table.honoured>;

/** A line of the report: one run of a job, or that run's script. */
interface Entry {
  readonly job: FullJob;
  readonly state: SlurmState;
  readonly isBatch: boolean;
}

const formats = {
  usual: 'JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode',
  brief: 'JobID,State,ExitCode',
  long: 'JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxRSS,MaxRSSNode,AveRSS,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES',
};

/** They are not measured, and stay empty as in a Slurm that gathers no such data. */
const unmeasured = `AdminComment AssocID AveCPUFreq AveDiskRead AveDiskWrite AvePages AveVMSize BlockID ConsumedEnergy
  ConsumedEnergyRaw Container DBIndex Flags Layout MaxDiskRead MaxDiskReadNode MaxDiskReadTask MaxDiskWrite MaxDiskWriteNode
  MaxDiskWriteTask MaxPages MaxPagesNode MaxPagesTask MaxRSSTask MaxVMSize MaxVMSizeNode MaxVMSizeTask McsLabel MinCPU
  MinCPUNode MinCPUTask QOSRAW ReqCPUFreq ReqCPUFreqGov ReqCPUFreqMax ReqCPUFreqMin Reservation ReservationId ResvCPU
  ResvCPURAW SubmitLine SystemComment SystemCPU UserCPU WCKeyID`.split(/\s+/);

const unmeasuredUsage = ['In', 'Out'].flatMap((way) =>
  ['Ave', 'Max', 'MaxNode', 'MaxTask', 'Min', 'MinNode', 'MinTask', 'Tot'].map((sum) => `TRESUsage${way}${sum}`),
);

function fieldsIn(unit: string | undefined): LedgerField<Entry>[] {
  type Value = (job: FullJob) => string | number;
  const ofBoth = (value: Value) => (entry: Entry) => value(entry.job);
  const ofJob = (value: Value) => (entry: Entry) => (entry.isBatch ? '' : value(entry.job));
  // A job without a script has no second line to carry these.
  const ofScript = (value: Value) => (entry: Entry) => (entry.isBatch || entry.job.attached ? value(entry.job) : '');
  const suffixed = (value: Value) => (entry: Entry) => `${value(entry.job)}${entry.isBatch ? '.batch' : ''}`;
  const seconds = (durationMs: number): number => Math.floor(durationMs / secondMs);
  const heldMs = (job: FullJob): number => seconds(view.elapsedMsOf(job)) * secondMs * view.cpusOf(job);
  const waitedMs = (job: FullJob): number =>
    new Date(view.startOf(job) ?? job.finishedAt ?? Date.now()).getTime() - Date.parse(job.beginAt ?? job.submittedAt);
  const peak = ofScript(({ usage }) =>
    usage.maxRssBytes > 0 ? formatMemory(Math.ceil(usage.maxRssBytes / 1024), 'K', unit ?? 'K') : '',
  );
  const tres = (job: FullJob): string => view.tresOf(job, unit).sort().join();
  const cpus = ofBoth(view.cpusOf);
  const fields: LedgerField<Entry>[] = [
    ['Account', 10, ofBoth(view.accountOf)],
    ['AllocCPUS', 10, cpus],
    ['AllocNodes', 10, ofBoth((job) => view.hostsOf(job).length)],
    ['AllocTRES', 10, ofBoth((job) => (view.startOf(job) ? tres(job) : ''))],
    ['AveCPU', 10, ofScript(({ usage }) => longDuration(usage.cpuMs))],
    ['AveRSS', 10, peak],
    ['Cluster', 10, () => clusterName],
    ['Comment', 14, ofJob((job) => job.labels.comment ?? '')],
    ['Constraints', 19, ofJob((job) => job.require.join('&'))],
    ['CPUTime', 10, ofBoth((job) => longDuration(heldMs(job)))],
    ['CPUTimeRAW', 10, ofBoth((job) => seconds(heldMs(job)))],
    ['DerivedExitCode', 15, ofJob((job) => view.jobExitOf(job).join(':'))],
    ['Elapsed', 10, ofBoth((job) => longDuration(view.elapsedMsOf(job)))],
    ['ElapsedRaw', 10, ofBoth((job) => seconds(view.elapsedMsOf(job)))],
    ['Eligible', 19, ofBoth((job) => formatMoment(job.beginAt ?? job.submittedAt))],
    ['End', 19, ofBoth((job) => view.momentOr('Unknown', job.finishedAt))],
    ['ExitCode', 8, ({ job, isBatch }) => (isBatch ? view.exitOf(job) : view.jobExitOf(job)).join(':')],
    ['GID', 6, ofJob((job) => view.unixIdsOf(job).gid)],
    ['Group', 9, ofJob((job) => view.unixIdsOf(job).group)],
    ['JobID', -12, suffixed((job) => job.id)],
    ['JobIDRaw', -12, suffixed((job) => job.number)],
    ['JobName', 10, ({ job, isBatch }) => (isBatch ? 'batch' : job.name)],
    ['MaxRSS', 10, peak],
    ['MaxRSSNode', 10, ofScript((job) => job.workers[0] ?? '')],
    ['NCPUS', 10, cpus],
    ['NNodes', 8, ofBoth((job) => job.nodes)],
    ['NodeList', 15, ofBoth((job) => compressHosts(view.hostsOf(job)) || 'None assigned')],
    ['NTasks', 8, ({ isBatch }) => (isBatch ? 1 : '')],
    ['Partition', 10, ofJob((job) => job.queue)],
    ['Priority', 10, ofJob(priorityOf)],
    ['QOS', 10, ofJob(view.qosOf)],
    ['Reason', 22, ofJob((job) => (job.startedAt && !view.isWaiting(job) ? 'None' : view.reasonOf(job)))],
    ['ReqCPUS', 8, ofBoth((job) => view.cpusOf(view.asRequested(job)))],
    ['ReqMem', 10, ofJob((job) => formatMemory(view.mebibytesOf(job) * job.nodes, 'M', unit))],
    ['ReqNodes', 8, ofBoth((job) => job.nodes)],
    ['ReqTRES', 10, ofJob((job) => tres(view.asRequested(job)))],
    ['Reserved', 10, ofJob((job) => longDuration(waitedMs(job))), 'Planned'],
    ['Start', 19, ofBoth((job) => view.momentOr(job.finishedAt ? 'None' : 'Unknown', view.startOf(job)))],
    ['State', 10, ({ state }) => state],
    ['Submit', 19, ofBoth((job) => formatMoment(job.submittedAt))],
    ['Suspended', 10, () => longDuration(0)],
    ['Timelimit', 10, ofJob(({ timeLimitMs }) => (timeLimitMs ? longDuration(timeLimitMs) : 'UNLIMITED'))],
    ['TimelimitRaw', 10, ofJob(({ timeLimitMs }) => (timeLimitMs ? Math.ceil(timeLimitMs / minuteMs) : 'UNLIMITED'))],
    ['TotalCPU', 10, ofBoth(({ usage }) => fineDuration(usage.cpuMs))],
    ['UID', 6, ofJob((job) => view.unixIdsOf(job).uid)],
    ['User', 9, ofJob((job) => job.owner)],
    ['WCKey', 10, ofJob((job) => job.labels.wckey ?? '')],
    ['WorkDir', 20, ofJob((job) => job.cwd ?? '')],
    ...[...unmeasured, ...unmeasuredUsage].map((title) => [title, Math.max(10, title.length), () => ''] as const),
  ];
  // Later Slurms have the last two. They must not shift the columns of `--format ALL`.
  return [
    ...fields.sort(([a], [b]) => compare(a.toLowerCase(), b.toLowerCase())),
    ['StdErr', 20, ofJob((job) => view.fileOf(job, 'error') ?? '')],
    ['StdOut', 20, ofJob((job) => view.fileOf(job, 'output') ?? '')],
  ];
}

/** Its earlier runs if they are wanted, and then its latest. */
function runsOf(job: FullJob, hasEarlier: boolean): Entry[] {
  const earlier = hasEarlier ? job.attempts.filter(({ attempt }) => attempt < job.attempt) : [];
  return [
    ...earlier.map((attempt) => ({
      job: { ...job, ...attempt, state: 'failed' as const },
      state: 'REQUEUED' as const,
    })),
    { job, state: view.stateOf(job) },
  ].map((run) => ({ ...run, isBatch: false }));
}

function withScript(run: Entry): Entry[] {
  if (run.job.attached || view.startOf(run.job) === null) return [run];
  const wasStopped = ['TIMEOUT', 'REQUEUED', 'PREEMPTED', 'NODE_FAIL'].includes(run.state) || run.job.signal !== null;
  return [run, { ...run, isBatch: true, state: wasStopped && run.state !== 'OUT_OF_MEMORY' ? 'CANCELLED' : run.state }];
}

function within(span: readonly [number, number] | undefined, value: number): boolean {
  return span === undefined || (value >= span[0] && value <= span[1]);
}

/** `from` and `to` are in milliseconds. */
function cutTo(job: FullJob, from: number, to: number): FullJob {
  const cut = (time: string | null): string | null =>
    time && new Date(Math.min(Math.max(Date.parse(time), from), to)).toISOString();
  const end = job.finishedAt ?? (job.state === 'running' && to < Date.now() ? new Date(to).toISOString() : null);
  return { ...job, startedAt: cut(job.startedAt), finishedAt: cut(end) };
}

type Period = readonly [from: number, to: number];

/** Whether the run was in that state at some time of the period. An end counts at its own moment. */
function wasIn(wanted: SlurmState, { job, state }: Entry, [from, to]: Period): boolean {
  const timeOf = (time: string | null): number => (time === null ? Infinity : Date.parse(time));
  const [start, end] = [timeOf(view.startOf(job)), timeOf(job.finishedAt)];
  const overlaps = (first: number, last: number): boolean => first < Infinity && first < to + secondMs && last >= from;
  if (wanted === 'PENDING') return overlaps(Date.parse(job.submittedAt), Math.min(start, end));
  if (wanted === 'RUNNING') return overlaps(start, end);
  return state === wanted && overlaps(end, end);
}

const isPassing = (state: SlurmState): boolean => state === 'PENDING' || state === 'RUNNING';

/** The ids of `--jobs`, by the step that follows them. */
function namedIds(options: Given): Record<'none' | 'batch' | 'other', string[]> {
  const items = options.given.flatMap(([name, text]) => (name === 'jobs' ? text.split(/,(?![^[]*\])/) : []));
  const named = (form: RegExp): string[] =>
    parseJobIds(items.filter((item) => form.test(item)).map((item) => item.replace(/\.\w+$/, '')));
  return { none: named(/^[^.]+$/), batch: named(/\.batch$/), other: named(/\.(?!batch$)/) };
}

async function entriesOf(options: Given, session: Session): Promise<Entry[]> {
  const named = namedIds(options);
  const ids = [...new Set([...named.none, ...named.batch])];
  if (named.other.length > 0) session.warn(`xce keeps no row for a step: ${named.other[0]}.batch has its job's usage`);
  if (named.other.length > 0 && ids.length === 0) return [];
  const moment = (name: 'starttime' | 'endtime'): number | undefined =>
    options.read(name, (text) => parseMoment(text, 'past'));
  const from = moment('starttime') ?? (ids.length > 0 ? 0 : new Date().setHours(0, 0, 0, 0));
  // Our clock may be behind the cluster's, and a job that was just confirmed must not lie after "now".
  const to = (options.get('endtime')?.toLowerCase() !== 'now' && moment('endtime')) || Infinity;
  const stateWords = options.list('state');
  const wanted = stateWords && view.parseStates(stateWords);
  const [partitions, names, users] = [options.list('partition'), options.list('name'), options.list('user')];
  const [client, caller] = [await session.client(), await session.caller()];
  const isForAll = options.has('allusers') || ids.length > 0 || caller.isAdmin;
  const owners = users ? await session.ownersOf(users) : isForAll ? undefined : [caller.owner];

  const filter = { owner: only(owners), queue: only(partitions), name: only(names) };
  const jobs: FullJob[] =
    ids.length > 0 ? await getJobs(client, ids) : await listFields(client, view.allFields, filter);
  const [cpus, nodes] = [options.read('ncpus', parseSpan), options.read('nnodes', parseSpan)];
  const [shortest, longest] = [
    options.read('timelimit-min', parseTimeLimit),
    options.read('timelimit-max', parseTimeLimit),
  ];
  const isInPeriod = (job: FullJob): boolean =>
    Date.parse(job.submittedAt) < to + secondMs && (job.finishedAt === null || Date.parse(job.finishedAt) >= from);
  const filters: ((job: FullJob) => boolean)[] = [
    isInPeriod,
    among(owners, (job) => job.owner),
    among(partitions, (job) => job.queue),
    among(names, (job) => job.name),
    among(options.list('qos'), view.qosOf),
    among(options.list('constraints'), (job) => job.require),
    among(options.list('wckeys'), (job) => job.labels.wckey ?? ''),
    (job) => within(nodes, job.nodes),
    (job) => !shortest || within([shortest, longest ?? shortest], job.timeLimitMs ?? Infinity),
  ];
  // As in Slurm, a start with no end asks who waited or ran at that moment.
  const passing: Period = [from, options.has('starttime') && !options.has('endtime') ? from : to];
  const looksBack = ids.length > 0 || options.lastOf('starttime', 'endtime') !== undefined;
  const matches = (run: Entry, state: SlurmState): boolean =>
    looksBack ? wasIn(state, run, isPassing(state) ? passing : [from, to]) : run.state === state;
  const isAnyState = !wanted || (looksBack && wanted.some(isPassing));
  const unfolding = { states: isAnyState ? jobStates : view.statesBehind(wanted), isCompact: !options.has('array') };
  const chosen = jobs
    .filter((job) => filters.every((passes) => passes(job)))
    .sort((a, b) => parseInt(a.id) - parseInt(b.id));
  const runs = (await unfold(session, chosen, unfolding))
    .filter((job) => isInPeriod(job) && within(cpus, view.cpusOf(job)))
    .filter(among(options.list('accounts'), view.accountOf))
    .filter(among(options.list('reason'), view.reasonOf))
    .filter(among(options.read('nodelist', expandHosts), view.hostsOf))
    .flatMap((job) => runsOf(job, options.has('duplicates')))
    .filter((run) => wanted?.some((state) => matches(run, state)) ?? true)
    .map((run) => (options.has('truncate') ? { ...run, job: cutTo(run.job, from, to) } : run));
  if (options.has('allocations')) return runs;
  const whole = new Set(named.none);
  const isWhole = (job: FullJob): boolean =>
    named.batch.length === 0 || [job.id, String(job.number), view.arrayPartsOf(job)[0]].some((id) => whole.has(id));
  return runs.flatMap(withScript).filter(({ job, isBatch }) => isBatch || isWhole(job));
}

async function printScripts(options: Given, session: Session): Promise<void> {
  for (const { id, script } of await getJobs(await session.client(), parseJobIds(options.list('jobs') ?? [])))
    writeLines([`Batch Script for ${id}`, '-'.repeat(80), script ?? 'NONE']);
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: '',
  options: table,
  async run(options, session) {
    requireOwnCluster(options.list('clusters'));
    if (options.operands.length > 0) throw new BadOption(`Unknown arguments: ${options.operands.join(' ')}`);
    const unit = options.read('units', (text) => /^[KMGTP]/.exec(text.toUpperCase())?.[0]);
    const fields = fieldsIn(unit);
    const standard = options.lastOf('brief', 'long');
    const usual = standard ? formats[standard] : process.env.SACCT_FORMAT || formats.usual;
    const columns = ledgerColumns(
      fields,
      (options.list('format') ?? usual.split(',')).flatMap((item) => item.trim().split(/\s+/)),
    );
    const parsable = options.lastOf('parsable', 'parsable2');
    const style = {
      hasHeader: !options.has('noheader'),
      delimiter: parsable && (options.get('delimiter') ?? '|'),
      endsWithDelimiter: parsable === 'parsable',
    };
    if (options.has('helpformat')) print(fields.map(([title]) => title));
    else if (options.has('batch-script')) await printScripts(options, session);
    else writeLines(ledgerLines(columns, await entriesOf(options, session), style));
    return 0;
  },
};
