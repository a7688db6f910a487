import { hasEnded } from '../protocol/job-states.js';
import type { Job, JobSpec } from '../protocol/jobs.js';
import { limits } from '../protocol/limits.js';
import { slowingPolls, waitForJob } from './following.js';
import type { Invoke, CallOptions } from './invoke.js';

/** A job that holds its workers for the client that made it. */
export interface AttachedJob {
  readonly id: string;
  /** Says so, if no worker of the cluster could run it. */
  readonly notice: string | undefined;
  /** The job once it runs, or once it has ended without that. `onWait` is given it now and then until then. */
  started(onWait?: (job: Job) => void): Promise<Job>;
  /** Ends it with this result, and resolves once its workers are free. One that has not started is cancelled. */
  finish(exitCode: number): Promise<Job>;
}

export async function allocate(invoke: Invoke, spec: JobSpec, options?: CallOptions): Promise<AttachedJob> {
  // A new attempt would have no caller's steps in it.
  const { id, notice } = await invoke('submit', { ...spec, attached: true, noRequeue: true }, options);
  const look = (waitMs: number): Promise<Job> => invoke('awaitJob', { id, waitMs }, undefined, Infinity);

  /** It ends with the job, or with the client. */
  async function showLife(): Promise<void> {
    for (let job; !hasEnded((job = await look(limits.callerSilenceMs / 5)).state);) {
      const { attempt, worker, state } = job;
      if (state === 'running' && worker)
        await invoke('callStep', { id, attempt, worker, step: 0 }, undefined, 0).catch(() => {});
    }
  }
  showLife().catch(() => {});

  return {
    id,
    notice,
    async started(onWait) {
      for (const pollMs = slowingPolls(); ;) {
        const job = await look(pollMs());
        if (job.state === 'running' || hasEnded(job.state)) return job;
        onWait?.(job);
      }
    },
    async finish(exitCode) {
      await invoke('finish', { id, exitCode });
      return waitForJob(invoke, id);
    },
  };
}
