import type { StepSpec } from '../../protocol/steps.js';
import type { Launch } from '../../protocol/worker-messages.js';
import type { Start } from '../keeper/messages.js';

export function variablesOf(launch: Launch, offeredGpus: readonly string[]): Pick<Start, 'underlying' | 'overriding'> {
  const { id, attempt, taskIndex, taskLine, gpus = [], workers = [], cpus = 1 } = launch;
  const { PATH = '/usr/local/bin:/usr/bin:/bin', LANG = 'C.UTF-8' } = process.env;
  const visible = gpus.map((index) => offeredGpus[index] ?? index).join();
  const overriding = {
    XCE_JOB_ID: id,
    XCE_ATTEMPT: String(attempt),
    XCE_NODES: workers.join(),
    XCE_CPUS: String(cpus),
    ...(taskIndex !== undefined && { XCE_TASK_INDEX: String(taskIndex) }),
    ...(taskLine !== undefined && { XCE_TASK_LINE: taskLine }),
    ...((offeredGpus.length > 0 || gpus.length > 0) && { CUDA_VISIBLE_DEVICES: visible }),
  };
  return { underlying: { PATH, LANG }, overriding };
}

/** A rank starts as its attempt did, but for what its step says. */
export function rankStartOf(start: Start, step: number, spec: StepSpec, localRank: number): Start {
  const { script, args, ...job } = start.launch;
  const { command, cwd = job.cwd, env = job.env, output, error, truncate, size: ranks } = spec;
  const rank = spec.ranks[localRank] ?? 0;
  const chosen = spec.gpus?.[localRank];
  const share = <Gpu>(all: Gpu[] = []): Gpu[] => chosen?.flatMap((index) => all[index] ?? []) ?? all;
  const visible = start.overriding.CUDA_VISIBLE_DEVICES;
  return {
    ...start,
    launch: {
      ...job,
      ...{ command, cwd, env, output, error, truncate },
      envPatterns: { ...job.envPatterns, ...spec.envPatterns },
      gpus: share(job.gpus),
      rank: { step, rank, localRank, ranks },
    },
    overriding: {
      ...start.overriding,
      ...(visible && { CUDA_VISIBLE_DEVICES: share(visible.split(',')).join() }),
      XCE_STEP: String(step),
      XCE_RANK: String(rank),
      XCE_LOCAL_RANK: String(localRank),
      XCE_NODE_RANK: String(job.nodeRank ?? 0),
      XCE_RANKS: String(ranks),
    },
  };
}
