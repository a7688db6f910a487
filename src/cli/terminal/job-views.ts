import { jobStates } from '../../protocol/job-states.js';
import type { Job, JobUpdate } from '../../protocol/jobs.js';
import { formatDuration } from '../../protocol/time.js';
import { formatSize } from '../input/size.js';
import { quoted, shownTime } from './output.js';
import { fields, table } from './table.js';

type Attempt = Job['attempts'][number];

const maxIdsShown = 20;

function reasonOf({ reason, exitCode, signal }: Job | Attempt): string | null {
  if (reason === 'exit-code') return `exit code ${exitCode}`;
  return reason === 'signal' ? signal : reason;
}

function elapsed({ startedAt, finishedAt }: Job | Attempt): string | null {
  if (startedAt === null) return null;
  return formatDuration((finishedAt === null ? Date.now() : Date.parse(finishedAt)) - Date.parse(startedAt));
}

/** A job that is being stopped keeps its state, so this is where it shows. */
function whyOf(job: Job): string | null {
  return job.stopping === null ? reasonOf(job) : job.stopping === job.state ? 'stopping' : `stopping: ${job.stopping}`;
}

export function stateOf(job: Job): string {
  const why = whyOf(job);
  return why === null || why === job.state ? job.state : `${job.state} (${why})`;
}

function gpusOf({ gpus, gpuType }: Job): string | null {
  return gpus === 0 ? null : gpuType === null ? String(gpus) : `${gpuType}:${gpus}`;
}

function workersOf({ worker, workers }: Job | Attempt): string | null {
  return workers.length > 1 ? `${worker}+${workers.length - 1}` : worker;
}

function pairs(values: Record<string, string | number>): string | null {
  return (
    Object.entries(values)
      .map(([name, value]) => `${name}=${value}`)
      .join(', ') || null
  );
}

const yesIf = (isSo: boolean): string | null => (isSo ? 'yes' : null);

/** Such as `4 running, 95 done, 1 failed`. */
export function taskCountsOf({ tasks }: Job): string | undefined {
  return tasks && jobStates.flatMap((state) => (tasks[state] > 0 ? `${tasks[state]} ${state}` : [])).join(', ');
}

function idList(ids: readonly string[]): string | null {
  const more = ids.length > maxIdsShown ? ` and ${ids.length - maxIdsShown} more` : '';
  return ids.slice(0, maxIdsShown).join(', ') + more || null;
}

function limitsOf({ context }: Job): string | null {
  const finite = Object.entries(context?.limits ?? {}).filter(([, value]) => value !== null);
  return finite.map(([name, value]) => `${name}=${value}`).join(' ') || null;
}

export function jobLine(job: Job): string[] {
  const tasks = job.tasks ? `; tasks: ${taskCountsOf(job)}` : '';
  return [`job ${job.id}: ${stateOf(job)}${job.message === null ? '' : `: ${job.message}`}${tasks}`];
}

/** The terms that every update shows, and any others that it has changed. */
export function termsLine(job: Job, changes: JobUpdate): string[] {
  const { id, priority, timeLimitMs, array, memoryBytes } = job;
  const terms = [
    `priority ${priority}`,
    `time limit ${timeLimitMs === null ? 'none' : formatDuration(timeLimitMs)}`,
    array && `max running ${array.maxRunning ?? 'none'}`,
    changes.cpus !== undefined && `cpus ${job.cpus}`,
    changes.memoryBytes !== undefined && `memory ${memoryBytes === null ? 'none' : formatSize(memoryBytes)}`,
    changes.gpus !== undefined && `gpus ${gpusOf(job) ?? 0}`,
    changes.queue !== undefined && `queue ${job.queue}`,
    changes.name !== undefined && `name ${job.name}`,
    changes.beginAt !== undefined && `begin ${shownTime(job.beginAt)}`,
  ];
  return [`job ${id}: ${terms.filter(Boolean).join(', ')}`];
}

export function taskTable(tasks: readonly Job[]): string[] {
  return table(tasks, {
    ID: (task) => task.id,
    STATE: (task) => task.state,
    REASON: whyOf,
    ATTEMPT: (task) => task.attempt,
    WORKER: workersOf,
    TIME: elapsed,
    ...(tasks[0]?.line === undefined ? {} : { LINE: (task: Job) => task.line }),
  });
}

export function jobTable(jobs: readonly Job[]): string[] {
  return table(jobs, {
    ID: (job) => job.id,
    STATE: (job) => job.state,
    REASON: whyOf,
    ...(jobs.some((job) => job.array)
      ? { DONE: ({ tasks, array }: Job) => tasks && `${tasks.done}/${array?.size}` }
      : {}),
    QUEUE: (job) => job.queue,
    OWNER: (job) => job.owner,
    // Programs count on the columns that they have had.
    ...(process.stdout.isTTY && {
      CPUS: (job: Job) => job.cpus,
      MEMORY: (job: Job) => job.memoryBytes && formatSize(job.memoryBytes),
      GPUS: gpusOf,
    }),
    WORKER: workersOf,
    TIME: elapsed,
    NAME: (job) => job.name,
  });
}

export function jobDetails(job: Job): string[] {
  const { cpuMs, maxRssBytes } = job.usage;
  const summary = fields({
    id: job.id,
    name: job.name,
    state: stateOf(job),
    why: job.message,
    'expected start': shownTime(job.expectedStartAt),
    'cancelled by': job.cancelledBy,
    array: job.array && (job.array.range ?? `${job.array.size} lines`),
    tasks: taskCountsOf(job),
    'max running': job.array?.maxRunning,
    line: job.line,
    'exit code': job.exitCode,
    command: job.command?.map(quoted).join(' '),
    script: job.context?.scriptPath,
    arguments: job.args.map(quoted).join(' ') || null,
    directory: job.cwd,
    umask: job.context?.umask?.toString(8).padStart(4, '0'),
    'soft limits': limitsOf(job),
    queue: job.queue,
    owner: job.owner,
    cpus: job.cpus,
    memory: job.memoryBytes && formatSize(job.memoryBytes),
    gpus: gpusOf(job),
    resources: pairs(job.resources),
    exclusive: yesIf(job.exclusive),
    nodes: job.nodes > 1 ? job.nodes : null,
    'ranks per node': job.ranksPerNode > 1 ? job.ranksPerNode : null,
    attached: yesIf(job.attached),
    require: idList(job.require),
    on: idList(job.on),
    'not on': idList(job.notOn),
    begin: shownTime(job.beginAt),
    priority: job.priority || null,
    'time limit': job.timeLimitMs && formatDuration(job.timeLimitMs),
    grace: job.graceMs === null ? null : formatDuration(job.graceMs),
    signal: job.warning && `${job.warning.signal}@${formatDuration(job.warning.beforeMs)}`,
    'requeue on': job.noRequeue ? 'never' : job.requeueOn.join(', ') || null,
    'after ok': idList(job.afterOk),
    'after fail': idList(job.afterFail),
    'after any': idList(job.afterAny),
    'after start': idList(job.afterStart),
    singleton: yesIf(job.singleton),
    output: job.output,
    error: job.error,
    truncate: yesIf(job.truncate),
    mail: job.mail && `${job.mail.to}, on ${(job.mail.on ?? ['end']).join(', ')}`,
    labels: pairs(job.labels),
    retries: job.retries || null,
    attempt: job.array ? null : job.attempt,
    worker: job.worker,
    workers: job.workers.length > 1 ? job.workers.join(', ') : null,
    steps: job.attempts.at(-1)?.steps || null,
    submitted: shownTime(job.submittedAt),
    started: shownTime(job.startedAt),
    finished: shownTime(job.finishedAt),
    elapsed: elapsed(job),
    'cpu time': job.startedAt && formatDuration(cpuMs),
    'peak memory': maxRssBytes > 0 ? formatSize(maxRssBytes) : null,
  });
  const attempts = table(job.attempts, {
    ATTEMPT: (attempt) => attempt.attempt,
    WORKER: workersOf,
    STARTED: (attempt) => shownTime(attempt.startedAt),
    TIME: elapsed,
    REASON: reasonOf,
  });
  const script = job.script?.trimEnd().replaceAll('\t', '    ').split('\n');
  return [...summary, ...(job.attempt > 1 ? ['', ...attempts] : []), ...(script ? ['', ...script] : [])];
}
