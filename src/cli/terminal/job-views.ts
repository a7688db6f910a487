import { jobStates } from '../../protocol/job-states.js';
import type { Job } from '../../protocol/jobs.js';
import { formatDuration } from '../input/duration.js';
import { formatSize } from '../input/size.js';
import { quoted } from './output.js';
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

export function stateOf(job: Job): string {
  const reason = reasonOf(job);
  return reason === null || reason === job.state ? job.state : `${job.state} (${reason})`;
}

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

/** What `xce update` can change. */
export function termsLine({ id, priority, timeLimitMs, array }: Job): string[] {
  const limit = timeLimitMs === null ? 'none' : formatDuration(timeLimitMs);
  const throttle = array ? `, max running ${array.maxRunning ?? 'none'}` : '';
  return [`job ${id}: priority ${priority}, time limit ${limit}${throttle}`];
}

export function taskTable(tasks: readonly Job[]): string[] {
  return table(tasks, {
    ID: (task) => task.id,
    STATE: (task) => task.state,
    REASON: reasonOf,
    ATTEMPT: (task) => task.attempt,
    WORKER: (task) => task.worker,
    TIME: elapsed,
    ...(tasks[0]?.line === undefined ? {} : { LINE: (task: Job) => task.line }),
  });
}

export function jobTable(jobs: readonly Job[]): string[] {
  return table(jobs, {
    ID: (job) => job.id,
    STATE: (job) => job.state,
    REASON: reasonOf,
    ...(jobs.some((job) => job.array)
      ? { DONE: ({ tasks, array }: Job) => tasks && `${tasks.done}/${array?.size}` }
      : {}),
    QUEUE: (job) => job.queue,
    OWNER: (job) => job.owner,
    WORKER: (job) => job.worker,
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
    gpus: job.gpus || null,
    resources:
      Object.entries(job.resources)
        .map(([name, count]) => `${name}=${count}`)
        .join(', ') || null,
    priority: job.priority || null,
    'time limit': job.timeLimitMs && formatDuration(job.timeLimitMs),
    'after ok': idList(job.afterOk),
    'after fail': idList(job.afterFail),
    'after any': idList(job.afterAny),
    output: job.output,
    error: job.error,
    retries: job.retries || null,
    attempt: job.array ? null : job.attempt,
    worker: job.worker,
    submitted: job.submittedAt,
    started: job.startedAt,
    finished: job.finishedAt,
    elapsed: elapsed(job),
    'cpu time': job.startedAt && formatDuration(cpuMs),
    'peak memory': maxRssBytes > 0 ? formatSize(maxRssBytes) : null,
  });
  const attempts = table(job.attempts, {
    ATTEMPT: (attempt) => attempt.attempt,
    WORKER: (attempt) => attempt.worker,
    STARTED: (attempt) => attempt.startedAt,
    TIME: elapsed,
    REASON: reasonOf,
  });
  const script = job.script?.trimEnd().replaceAll('\t', '    ').split('\n');
  return [...summary, ...(job.attempt > 1 ? ['', ...attempts] : []), ...(script ? ['', ...script] : [])];
}
