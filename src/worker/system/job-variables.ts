import type { Launch } from '../../protocol/worker-messages.js';
import type { Start } from '../keeper/messages.js';

/** How CUDA names each GPU that the worker offers. Throws if the worker was given fewer than that. */
export function gpuNames(count: number): string[] {
  const given = process.env.CUDA_VISIBLE_DEVICES;
  const names = given?.match(/[^,\s]+/g) ?? [];
  if (given === undefined) return Array.from({ length: count }, (_, index) => String(index));
  if (names.length >= count) return names.slice(0, count);
  throw new Error(`a worker cannot offer ${count} GPUs with CUDA_VISIBLE_DEVICES=${given}; unset it, or lower --gpus`);
}

export function variablesOf(launch: Launch, offeredGpus: readonly string[]): Pick<Start, 'underlying' | 'overriding'> {
  const { id, attempt, taskIndex, taskLine, gpus = [] } = launch;
  const { PATH = '/usr/local/bin:/usr/bin:/bin', LANG = 'C.UTF-8' } = process.env;
  const visible = gpus.map((index) => offeredGpus[index] ?? index).join();
  const overriding = {
    XCE_JOB_ID: id,
    XCE_ATTEMPT: String(attempt),
    ...(taskIndex !== undefined && { XCE_TASK_INDEX: String(taskIndex) }),
    ...(taskLine !== undefined && { XCE_TASK_LINE: taskLine }),
    ...((offeredGpus.length > 0 || gpus.length > 0) && { CUDA_VISIBLE_DEVICES: visible }),
  };
  return { underlying: { PATH, LANG }, overriding };
}
