// A job that holds workers for salloc, or for an srun outside any job.
import { randomUUID } from 'node:crypto';
import { XceError, type Job, type JobSpec } from '../../client/index.js';
import { codeOfSignal } from '../../cli/waiting.js';
import { expandText } from '../../protocol/job-context.js';
import { exitCodeIn, type Session } from '../command.js';
import { compressCounts, compressHosts } from '../syntax/lists.js';
import { secondMs } from '../syntax/times.js';
import { holdingsOf, leastOf, type Size } from './holdings.js';
import type { JobOptions } from './job-options.js';
import { explainRefusal, sendOnce } from './sending.js';
import type { Shape } from './shape.js';
import { requestOf } from './spec.js';
import { allocationPatterns, requestVariables, type Variables } from './variables.js';

/** A shorter wait is not worth a word, and is not too long for --immediate. */
const briefWaitMs = secondMs;
const endingSignals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface Allocation {
  readonly job: Job;
  readonly variables: Variables;
}

export interface AllocationRequest {
  readonly options: JobOptions;
  readonly work: JobSpec & { readonly name: string };
  /** The longest wait, from `--immediate`. */
  readonly immediate: string | undefined;
}

/** The ends that the cluster brings about. The job's processes see only a signal. */
const causesOfStop = new Map<string | null, string>([
  ['memory-limit', 'ran out of memory'],
  ['time-limit', 'reached its time limit'],
  ['preempted', 'was preempted'],
  ['worker-lost', 'lost a node'],
]);

function variablesOf(job: Job, sizes: readonly Size[], options: JobOptions, shape: Shape, user: string): Variables {
  const values = { ...job, gpus: [] };
  const patterns = Object.entries(allocationPatterns(shape));
  const hosts = compressHosts(job.workers);
  return {
    ...requestVariables(options, { ...shape, whole: job.exclusive ? leastOf(sizes) : undefined }, user),
    ...Object.fromEntries(patterns.map(([name, pattern]) => [name, expandText(pattern, values)])),
    SLURM_JOB_CPUS_PER_NODE: compressCounts(sizes.map(({ cpus }) => cpus)),
    SLURM_JOB_NODELIST: hosts,
    SLURM_NODELIST: hosts,
  };
}

/** Waits for the workers, and gives them back with the exit code of `use`, however that ends. */
export async function withAllocation(
  { options, work, immediate }: AllocationRequest,
  session: Session,
  use: (allocation: Allocation) => Promise<number>,
): Promise<number> {
  const say = (text: string): void => (options.has('quiet') ? undefined : session.say(text));
  const { spec, shape } = await requestOf(options, session);
  const [client, key] = [await session.client(), randomUUID()];
  const held = await sendOnce(session, () =>
    client.allocate({ ...spec, ...work, name: spec.name ?? work.name }, { key }),
  ).catch((error: unknown) => {
    throw error instanceof XceError ? new Error(`Unable to allocate resources: ${explainRefusal(error)}`) : error;
  });
  if (held.notice) session.warn(held.notice);

  let [exitCode, hasWaited, isLate] = [1, false, false];
  const withdraw = (): void => void client.cancel(held.id).catch(() => {});
  const interrupt = (signal: NodeJS.Signals): void => {
    exitCode = codeOfSignal(signal) ?? 1;
    withdraw();
  };
  const beganAt = Date.now();
  for (const signal of endingSignals) process.once(signal, interrupt);
  const job = await held.started(({ state }) => {
    const waitedMs = Date.now() - beganAt;
    if (state !== 'pending' || waitedMs < briefWaitMs || isLate) return;
    isLate = immediate !== undefined && waitedMs >= Number(immediate) * secondMs;
    if (isLate) withdraw();
    else if (!hasWaited) say(`job ${held.id} queued and waiting for resources`);
    hasWaited = true;
  });
  for (const signal of endingSignals) process.off(signal, interrupt);
  if (job.state !== 'running') {
    const cause = isLate ? 'Requested nodes are busy' : (job.message ?? `job ${job.id} was ${job.state}`);
    session.say(`error: Unable to allocate resources: ${cause}`);
    return (isLate ? exitCodeIn('SLURM_EXIT_IMMEDIATE') : undefined) ?? exitCode;
  }
  if (hasWaited) say(`job ${job.id} has been allocated resources`);
  try {
    const sizeOn = await holdingsOf(client, [job]);
    const sizes = job.workers.map((worker) => sizeOn(job, worker));
    exitCode = await use({ job, variables: variablesOf(job, sizes, options, shape, (await session.caller()).name) });
    return exitCode;
  } finally {
    const cause = causesOfStop.get((await held.finish(exitCode)).reason);
    if (cause) session.say(`error: job ${job.id} ${cause}`);
  }
}
