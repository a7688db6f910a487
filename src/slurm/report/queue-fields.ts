// What squeue can print of a job.
import { clusterName } from '../command.js';
import { formatMemory } from '../syntax/amounts.js';
import { compressHosts } from '../syntax/lists.js';
import { formatMoment, shortDuration } from '../syntax/times.js';
import type { Field } from './columns.js';
import * as view from './job-view.js';
import type { BriefJob, FullJob } from './job-view.js';

const none = '(null)';

function hostsOrReason(job: BriefJob): string {
  const state = view.queueStateOf(job);
  const showsHosts = ['RUNNING', 'COMPLETING', 'COMPLETED', 'CANCELLED'].includes(state);
  return showsHosts ? compressHosts(job.workers) : `(${view.reasonOf(job)})`;
}

/** Slurm's priorities are never negative, and a held job's is 0. */
const neutralPriority = 1_000_001;
export const priorityOf = ({ priority, reason }: BriefJob): number =>
  reason === 'held' ? 0 : neutralPriority + priority;

const limitMsOf = (job: FullJob): number => job.timeLimitMs ?? Infinity;
const leftMsOf = (job: FullJob): number => limitMsOf(job) - view.elapsedMsOf(job);
const limitText = (durationMs: number): string => (durationMs === Infinity ? 'UNLIMITED' : shortDuration(durationMs));

export const briefColumns: readonly Field<BriefJob>[] = [
  ['A JobID', 'JOBID', (job) => job.number],
  ['B BatchHost', 'EXEC_HOST', (job) => view.hostsOf(job)[0] ?? 'n/a'],
  ['D NumNodes MaxNodes', 'NODES', (job) => job.nodes],
  ['F ArrayJobID', 'ARRAY_JOB_ID', (job) => view.arrayPartsOf(job)[0]],
  ['g GroupName', 'GROUP', (job) => view.unixIdsOf(job).group],
  ['G GroupID', 'GROUP', (job) => view.unixIdsOf(job).gid],
  ['i JobArrayID StepID', 'JOBID', (job) => job.id],
  ['j Name StepName', 'NAME', (job) => job.name],
  ['K ArrayTaskID', 'ARRAY_TASK_ID', (job) => view.arrayPartsOf(job)[1] ?? 'N/A'],
  ['M TimeUsed', 'TIME', (job) => shortDuration(view.elapsedMsOf(job)), view.elapsedMsOf, true],
  ['N NodeList Nodes', 'NODELIST', (job) => compressHosts(view.hostsOf(job))],
  ['p Priority', 'PRIORITY', (job) => (priorityOf(job) / (2 * neutralPriority)).toFixed(14), priorityOf],
  ['P Partition', 'PARTITION', (job) => job.queue],
  ['Q PriorityLong', 'PRIORITY', priorityOf],
  ['r Reason', 'REASON', view.reasonOf],
  ['R ReasonList', 'NODELIST(REASON)', hostsOrReason],
  ['t StateCompact', 'ST', (job) => view.codeOf(view.queueStateOf(job))],
  ['T State StepState', 'STATE', view.queueStateOf],
  ['u UserName', 'USER', (job) => job.owner],
  ['U UserID', 'UID', (job) => view.unixIdsOf(job).uid],
  ['y Nice', 'NICE', (job) => -job.priority],
];

/** What xce has no notion of, as Slurm prints it when it is not in use. */
const unused = [
  ['d MinTmpDisk', 'MIN_TMP_DISK', '0'],
  ['H Sockets', 'SOCKETS_PER_NODE', '*'],
  ['I Cores', 'CORES_PER_SOCKET', '*'],
  ['J Threads', 'THREADS_PER_CORE', '*'],
  ['O Contiguous', 'CONTIGUOUS', '0'],
  ['s', '', ''],
  ['v Reservation', 'RESERVATION', none],
  ['X CoreSpec', 'CORE_SPEC', 'N/A'],
  ['Y SchedNodes', 'SCHEDNODES', none],
  ['z SCT', 'S:C:T', '*:*:*'],
  ['Cluster', 'CLUSTER', clusterName],
  ['Deadline', 'DEADLINE', 'N/A'],
  ['HetJobID', 'HET_JOB_ID', 'N/A'],
  ['HetJobOffset', 'HET_JOB_OFFSET', 'N/A'],
  ['PreemptTime', 'PREEMPT_TIME', 'N/A'],
  ['STDIN', 'STDIN', '/dev/null'],
] as const;

/** More of those, which have only a long name and show as N/A. */
const absent = `admin_comment AllocNodes AllocSID AssocID BoardsPerNode BurstBuffer BurstBufferState ClusterFeature
  Container CPUFreq cpus-per-tres DelayBoot HetJobIDSet LastSchedEval MCSLabel mem-per-tres MinTime Network NTPerBoard
  NTPerCore NTPerSocket Origin OriginRaw Prefer Profile Reboot ReqSwitch ResizeTime ResvPort SelectJobInfo SiblingsActive
  SiblingsActiveRaw SiblingsViable SiblingsViableRaw SPerBoard system_comment tres-bind tres-freq tres-per-job
  tres-per-socket tres-per-step tres-per-task Wait4Switch`.split(/\s+/);

const pendingSecondsOf = (job: FullJob): number =>
  Math.floor(
    (Date.parse(view.startOf(job) ?? job.finishedAt ?? new Date().toISOString()) - Date.parse(job.submittedAt)) / 1000,
  );
const waitStatusOf = (job: FullJob): number => view.jobExitOf(job).reduce((code, signal) => code * 256 + signal);

export const queueColumns: readonly Field<FullJob>[] = [
  ...briefColumns,
  ['a Account', 'ACCOUNT', view.accountOf],
  ['b tres-per-node gres', 'TRES_PER_NODE', (job) => view.gresOf(job) ?? 'N/A'],
  ['c MinCpus', 'MIN_CPUS', view.cpusPerTaskOf],
  ['C NumCPUs MaxCPUs', 'CPUS', view.cpusOf],
  [
    'e EndTime',
    'END_TIME',
    (job) => view.momentOr(view.expectedStartOf(job) ? 'NONE' : 'N/A', view.expectedEndOf(job)),
  ],
  ['E Dependency', 'DEPENDENCY', (job) => view.dependencyOf(job) || none],
  ['f Feature', 'FEATURES', (job) => job.require.join('&') || none],
  ['h OverSubscribe', 'OVER_SUBSCRIBE', (job) => (job.exclusive ? 'NO' : 'OK')],
  ['k Comment', 'COMMENT', (job) => job.labels.comment ?? none],
  ['l TimeLimit', 'TIME_LIMIT', (job) => limitText(limitMsOf(job)), limitMsOf, true],
  ['L TimeLeft', 'TIME_LEFT', (job) => limitText(leftMsOf(job)), leftMsOf, true],
  ['m MinMemory', 'MIN_MEMORY', (job) => formatMemory(view.leastMemoryOf(job)), view.leastMemoryOf],
  ['n ReqNodes', 'REQ_NODES', (job) => compressHosts(job.on)],
  ['o Command', 'COMMAND', (job) => view.commandOf(job) ?? none],
  ['q QOS', 'QOS', view.qosOf],
  ['S StartTime', 'START_TIME', (job) => view.momentOr('N/A', view.expectedStartOf(job))],
  ['V SubmitTime', 'SUBMIT_TIME', (job) => formatMoment(job.submittedAt)],
  ['w WCKey', 'WCKEY', (job) => job.labels.wckey ?? none],
  ['W Licenses', 'LICENSES', (job) => view.licensesOf(job) || none],
  ['x ExcNodes', 'EXC_NODES', (job) => compressHosts(job.notOn)],
  ['Z WorkDir', 'WORK_DIR', (job) => job.cwd ?? none],
  ['BatchFlag', 'BATCH_FLAG', (job) => Number(!job.attached)],
  ['cpus-per-task', 'CPUS_PER_TASK', view.cpusPerTaskOf],
  ['EligibleTime AccrueTime', 'ELIGIBLE_TIME', (job) => formatMoment(job.beginAt ?? job.submittedAt)],
  ['DerivedEC', 'DERIVED_EC', (job) => view.jobExitOf(job).join(':')],
  ['exit_code', 'EXIT_CODE', waitStatusOf],
  ['NTPerNode', 'NTASKS_PER_NODE', (job) => job.ranksPerNode],
  ['NumTasks', 'TASKS', view.tasksOf],
  ['PendingTime', 'PENDING_TIME', pendingSecondsOf],
  ['Requeue', 'REQUEUE', view.requeueFlagOf],
  ['RestartCnt', 'RESTART_COUNT', (job) => job.attempt - 1],
  ['STDERR', 'STDERR', (job) => view.fileOf(job, 'error') ?? 'N/A'],
  ['STDOUT', 'STDOUT', (job) => view.fileOf(job, 'output') ?? 'N/A'],
  ['tres-alloc tres', 'TRES_ALLOC', (job) => view.tresOf(job).join()],
  ...unused.map(([names, title, value]) => [names, title, () => value] as const),
  ...absent.map((name) => [name, name.toUpperCase().replaceAll('-', '_'), () => 'N/A'] as const),
];
