// A job, in Slurm's words.
import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { resolve } from 'node:path';
import type { Job, JobState } from '../../client/index.js';
import { expandPattern } from '../../protocol/job-context.js';
import { hasEnded } from '../../protocol/job-states.js';
import { defaultQos, labelNames } from '../labels.js';
import type { Size } from '../submit/holdings.js';
import { dependencyKinds } from '../submit/spec.js';
import { noTask } from '../submit/variables.js';
import { formatMemory, mebibyte } from '../syntax/amounts.js';
import { formatMoment } from '../syntax/times.js';

/** Enough for squeue's usual columns. A long list is quicker without the rest. */
export const briefFields = [
  ...([
    'id',
    'number',
    'name',
    'queue',
    'owner',
    'state',
    'reason',
    'stopping',
    'priority',
    'nodes',
    'workers',
  ] as const),
  ...(['startedAt', 'finishedAt', 'array', 'tasks'] as const),
] as const satisfies (keyof Job)[];

export const allFields = [
  ...briefFields,
  ...(['submittedAt', 'beginAt', 'expectedStartAt', 'timeLimitMs', 'exitCode', 'signal', 'usage', 'attempt'] as const),
  ...(['cpus', 'memoryBytes', 'gpus', 'gpuType', 'resources', 'ranksPerNode', 'exclusive', 'require', 'on'] as const),
  ...(['notOn', 'afterOk', 'afterFail', 'afterAny', 'afterStart', 'singleton', 'labels', 'command', 'cwd'] as const),
  ...(['output', 'error', 'attached', 'requeueOn', 'attempts'] as const),
] as const satisfies (keyof Job)[];

export type BriefJob = Pick<Job, (typeof briefFields)[number]>;
export type FullJob = Pick<Job, (typeof allFields)[number]> & {
  /** On all its workers, for an exclusive job that has had some. */
  readonly held?: Size;
};

/** Each state's code, and the states of xce that it can be. Those with none can be asked for, and never occur. */
const states = {
  PENDING: ['PD', 'pending', 'starting'],
  RUNNING: ['R', 'running'],
  COMPLETING: ['CG', 'starting', 'running', 'cancelled', 'failed'],
  COMPLETED: ['CD', 'done'],
  CANCELLED: ['CA', 'cancelled'],
  FAILED: ['F', 'failed'],
  TIMEOUT: ['TO', 'failed'],
  OUT_OF_MEMORY: ['OOM', 'failed'],
  NODE_FAIL: ['NF', 'failed'],
  PREEMPTED: ['PR', 'failed', 'cancelled'],
  REQUEUED: ['RQ', 'pending', 'starting', 'running', 'done', 'failed', 'cancelled'],
  BOOT_FAIL: ['BF'],
  CONFIGURING: ['CF'],
  DEADLINE: ['DL'],
  REQUEUE_FED: ['RF'],
  REQUEUE_HOLD: ['RH'],
  RESIZING: ['RS'],
  RESV_DEL_HOLD: ['RD'],
  REVOKED: ['RV'],
  SIGNALING: ['SI'],
  SPECIAL_EXIT: ['SE'],
  STAGE_OUT: ['SO'],
  STOPPED: ['ST'],
  SUSPENDED: ['S'],
} as const satisfies Record<string, readonly [string, ...JobState[]]>;

export type SlurmState = keyof typeof states;

export const slurmStates = Object.keys(states) as SlurmState[];

export const codeOf = (state: SlurmState): string => states[state][0];

export function parseStates(words: readonly string[]): SlurmState[] {
  return words.flatMap((word) => {
    const name = word.trim().toUpperCase();
    const found = slurmStates.filter((state) => ['ALL', state, codeOf(state)].includes(name));
    if (found.length === 0) throw new Error(`Invalid job state specified: ${word}`);
    return found;
  });
}

export function statesBehind(wanted: readonly SlurmState[]): JobState[] {
  return [...new Set(wanted.flatMap((state) => states[state].slice(1) as JobState[]))];
}

const endings = new Map<string | null, SlurmState>([
  ['time-limit', 'TIMEOUT'],
  ['memory-limit', 'OUT_OF_MEMORY'],
  ['worker-lost', 'NODE_FAIL'],
  ['preempted', 'PREEMPTED'],
]);

/** As sacct has it. A job that will run again never shows an end. */
export function stateOf({ state, reason }: Pick<Job, 'state' | 'reason'>): SlurmState {
  if (state === 'pending' || state === 'starting') return 'PENDING';
  if (state === 'running') return 'RUNNING';
  if (state === 'done') return 'COMPLETED';
  return endings.get(reason) ?? (state === 'failed' ? 'FAILED' : 'CANCELLED');
}

/** As squeue has it, where a job stays until its processes are gone. */
export function queueStateOf(job: BriefJob): SlurmState {
  return job.stopping === null ? stateOf(job) : 'COMPLETING';
}

const reasons = new Map<string | null, string>([
  ['held', 'JobHeldUser'],
  ['dependency', 'Dependency'],
  ['begin', 'BeginTime'],
  ['backoff', 'BeginTime'],
  ['throttled', 'JobArrayTaskLimit'],
  ['limit', 'AssocGrpTRES'],
  ['queue-paused', 'PartitionDown'],
  ['unsatisfiable', 'PartitionConfig'],
  ['resources', 'Resources'],
  ['priority', 'Priority'],
  ['dependency-failed', 'DependencyNeverSatisfied'],
  ['launch-failed', 'JobLaunchFailure'],
  ['time-limit', 'TimeLimit'],
  ['memory-limit', 'OutOfMemory'],
  ['worker-lost', 'NodeDown'],
]);

/** Always one word, since tools split rows at spaces. */
export function reasonOf({ state, reason }: BriefJob): string {
  return reasons.get(reason) ?? (state === 'failed' ? 'NonZeroExitCode' : 'None');
}

export function isWaiting({ state }: BriefJob): boolean {
  return state === 'pending' || state === 'starting';
}

/** A job that waits again still names the workers and the start of its last attempt. */
export function hostsOf(job: BriefJob): readonly string[] {
  return isWaiting(job) ? [] : job.workers;
}

export function startOf(job: BriefJob): string | null {
  return isWaiting(job) ? null : job.startedAt;
}

export function elapsedMsOf(job: BriefJob): number {
  const start = startOf(job);
  return start === null ? 0 : (job.finishedAt === null ? Date.now() : Date.parse(job.finishedAt)) - Date.parse(start);
}

export function expectedStartOf(job: FullJob): string | null {
  if (isWaiting(job)) return job.expectedStartAt ?? (job.reason === 'begin' ? job.beginAt : null);
  return job.startedAt ?? job.finishedAt;
}

export function expectedEndOf(job: FullJob): string | number | null {
  const start = expectedStartOf(job);
  if (hasEnded(job.state)) return job.finishedAt;
  return start === null || job.timeLimitMs === null ? null : Date.parse(start) + job.timeLimitMs;
}

export function momentOr(absent: string, time: string | number | null): string {
  return time === null ? absent : formatMoment(time);
}

/** The array, and the index or the range in brackets, of a task's row. */
export function arrayPartsOf({ id }: BriefJob): [array: string, tasks: string | undefined] {
  const [array = id, tasks] = id.split('_');
  return [array, tasks?.replace(/[[\]]/g, '')];
}

export const accountOf = (job: FullJob): string => job.labels.account ?? job.owner;
export const qosOf = (job: FullJob): string => job.labels.qos ?? defaultQos;
export const cpusOf = (job: FullJob): number => job.held?.cpus ?? job.cpus * job.nodes;
export const asRequested = (job: FullJob): FullJob => ({ ...job, held: undefined });
export const requeueFlagOf = (job: FullJob): number => Number(job.requeueOn.includes('worker-lost'));
export const tasksOf = (job: FullJob): number => Number(job.labels[labelNames.tasks] ?? job.nodes * job.ranksPerNode);
export const cpusPerTaskOf = (job: FullJob): number => Number(job.labels[labelNames.cpusPerTask] ?? 1);
export const commandOf = (job: FullJob): string | undefined => job.labels[labelNames.script] ?? job.command?.[0];
export const mebibytesOf = (job: FullJob): number => Math.ceil((job.memoryBytes ?? 0) / mebibyte);

/** For each CPU if it was asked for so, and otherwise for each node. */
export function leastMemoryOf(job: FullJob): number {
  return Number(job.labels[labelNames.memoryPerCpu] ?? mebibytesOf(job));
}

/** `CODE:SIGNAL`. */
export function exitOf({ exitCode, signal }: Pick<Job, 'exitCode' | 'signal'>): [code: number, signal: number] {
  return [exitCode ?? 0, (signal && constants.signals[signal as NodeJS.Signals]) || 0];
}

/** A job that the cluster stopped has no code of its own in Slurm. Its script's is on the row of the batch step. */
export function jobExitOf(job: FullJob): [code: number, signal: number] {
  if (stateOf(job) !== 'FAILED') return [0, 0];
  return job.exitCode === null && job.signal === null ? [1, 0] : exitOf(job);
}

export function dependencyOf(job: FullJob): string {
  if (job.reason !== 'dependency') return '';
  const kinds = [...dependencyKinds].flatMap(([word, field]) => job[field].map((id) => `${word}:${id}`));
  return [...kinds, ...(job.singleton ? ['singleton'] : [])].map((item) => `${item}(unfulfilled)`).join();
}

export function gresOf({ gpus, gpuType }: FullJob): string | undefined {
  return gpus > 0 ? `gres:gpu:${gpuType ? `${gpuType}:` : ''}${gpus}` : undefined;
}

export function licensesOf({ resources }: FullJob): string {
  return Object.entries(resources)
    .map((pair) => pair.join(':'))
    .join();
}

/** All that it holds, as `cpu=4` and so on, in scontrol's order. */
export function tresOf(job: FullJob, unit?: string): string[] {
  const { nodes } = job;
  const gpus = job.held?.gpus ?? job.gpus * nodes;
  const memory = job.memoryBytes === null ? [] : [`mem=${formatMemory(mebibytesOf(job) * nodes, 'M', unit)}`];
  const gres = gpus > 0 ? [`gres/gpu=${gpus}`] : [];
  return [`cpu=${cpusOf(job)}`, ...memory, `node=${nodes}`, `billing=${cpusOf(job)}`, ...gres];
}

export function fileOf(job: FullJob, stream: 'output' | 'error'): string | undefined {
  const pattern = job[stream] ?? job.output;
  if (pattern === null) return undefined;
  const taskIndex = job.id.includes('[') ? noTask : Number(job.id.split('_')[1] ?? 0);
  return resolve(job.cwd ?? '/', expandPattern(pattern, { ...job, gpus: [], taskIndex }));
}

const accountFiles = new Map<string, string[][]>();

function recordIn(path: string, column: number, value: string | undefined): string[] {
  try {
    if (!accountFiles.has(path))
      accountFiles.set(
        path,
        readFileSync(path, 'utf8')
          .split('\n')
          .map((line) => line.split(':')),
      );
  } catch {
    accountFiles.set(path, []);
  }
  return accountFiles.get(path)?.find((record) => record[column] === value) ?? [];
}

/** An owner that this machine does not know shows as nobody's ids. */
export function unixIdsOf({ owner }: BriefJob): { uid: string; gid: string; group: string } {
  const [, , uid = '65534', gid = '65534'] = recordIn('/etc/passwd', 0, owner);
  return { uid, gid, group: recordIn('/etc/group', 2, gid)[0] ?? owner };
}
