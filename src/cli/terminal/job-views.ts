import type { Job } from '../../protocol/jobs.js';
import { formatDuration } from '../input/duration.js';
import { quoted } from './printable.js';
import { fields, table } from './table.js';

type Attempt = Job['attempts'][number];

function reasonOf({ reason, exitCode, signal }: Job | Attempt): string | null {
  if (reason === 'exit-code') return `exit code ${exitCode}`;
  return reason === 'signal' ? signal : reason;
}

function elapsed({ startedAt, finishedAt }: Job | Attempt): string | null {
  if (startedAt === null) return null;
  return formatDuration((finishedAt === null ? Date.now() : Date.parse(finishedAt)) - Date.parse(startedAt));
}

function stateOf(job: Job): string {
  const reason = reasonOf(job);
  return reason === null ? job.state : `${job.state} (${reason})`;
}

export function jobLine(job: Job): string[] {
  return [`job ${job.id}: ${stateOf(job)}${job.message === null ? '' : `: ${job.message}`}`];
}

export function jobTable(jobs: readonly Job[]): string[] {
  return table(jobs, {
    ID: (job) => job.id,
    STATE: (job) => job.state,
    REASON: reasonOf,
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
    message: job.message,
    'exit code': job.exitCode,
    command: job.command?.map(quoted).join(' '),
    directory: job.cwd,
    queue: job.queue,
    owner: job.owner,
    cpus: job.cpus,
    attempt: `${job.attempt} of ${job.retries + 1}`,
    worker: job.worker,
    submitted: job.submittedAt,
    started: job.startedAt,
    finished: job.finishedAt,
    elapsed: elapsed(job),
    'cpu time': job.startedAt && formatDuration(cpuMs),
    'peak memory': maxRssBytes > 0 ? `${(maxRssBytes / 2 ** 20).toFixed(1)} MiB` : null,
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
