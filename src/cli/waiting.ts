import { constants } from 'node:os';
import { type Client, XceError } from '../client/index.js';
import type { Job } from '../protocol/jobs.js';
import { exitCodes } from './failure.js';
import { jobLine, stateOf, taskCountsOf } from './terminal/job-views.js';
import { note, showStatus } from './terminal/output.js';

const barWidth = 20;

/** How far a wait for several jobs has come. */
export interface Tally {
  readonly ended: number;
  readonly total: number;
}

/** The bar counts an array's tasks, or else the jobs that are waited for. */
function progressLine(job: Job, place: Tally): string {
  const { tasks, array } = job;
  const { ended, total } =
    tasks && array ? { ended: tasks.done + tasks.failed + tasks.cancelled, total: array.size } : place;
  const bar = '#'.repeat(Math.floor((barWidth * ended) / total)).padEnd(barWidth, '-');
  const doing = tasks && job.reason === null ? taskCountsOf(job) : stateOf(job);
  return `[${bar}] ${ended}/${total}  job ${job.id}: ${doing}`;
}

const signalBase = 128;
const outagePollMs = 250;
const explainEveryMs = 1500;

/** The job's own code, as a shell would report it. A job that is not `done` never gives 0. */
export function exitCodeOf({ state, exitCode, signal }: Job): number {
  if (state === 'done') return 0;
  return codeOfSignal(signal) ?? (exitCode || exitCodes.failed);
}

export function codeOfSignal(signal: string | null): number | undefined {
  const number = signal === null ? undefined : constants.signals[signal as NodeJS.Signals];
  return number && signalBase + number;
}

export function howToCancel(ids: readonly string[]): string {
  return `Stopped waiting; nothing was cancelled. To cancel: xce cancel ${ids.join(' ')}`;
}

/** With a progress bar, if stderr is a terminal. */
export async function waitFor(client: Client, id: string, place: Tally = { ended: 0, total: 1 }): Promise<Job> {
  const onProgress = process.stderr.isTTY ? (job: Job) => showStatus(progressLine(job, place)) : undefined;
  try {
    return await client.wait(id, { onProgress });
  } finally {
    showStatus('');
  }
}

/** Repeats a read through any outage. */
export async function outlasting<Value>(read: () => Promise<Value>): Promise<Value> {
  for (;;) {
    try {
      return await read();
    } catch (error) {
      if (!(error instanceof XceError && error.retriable)) throw error;
      await new Promise((resolve) => setTimeout(resolve, outagePollMs));
    }
  }
}

/** Says on stderr why a job has not started, whenever that changes, until it starts or the result is called. */
export function explainWaits(client: Client, id: string): () => void {
  let [said, isWanted] = ['', true];
  async function explain(): Promise<void> {
    for (;;) {
      const job = await outlasting(() => client.call('awaitJob', { id, waitMs: explainEveryMs }));
      if (!isWanted || (job.state !== 'pending' && job.state !== 'starting')) return;
      if (job.reason !== null && job.reason !== said) jobLine(job).forEach(note);
      said = job.reason ?? said;
    }
  }
  // Whoever follows the job meets the same failure, and reports it.
  explain().catch(() => {});
  return () => (isWanted = false);
}
