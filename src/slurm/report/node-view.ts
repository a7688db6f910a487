// A worker, in Slurm's words.
import type { Queue, Worker } from '../../client/index.js';
import { defaultPartition } from '../labels.js';
import { mebibyte } from '../syntax/amounts.js';

/** With their short names, in the order in which sinfo lists them. */
export const nodeStates = {
  down: 'down',
  draining: 'drng',
  drained: 'drain',
  mixed: 'mix',
  allocated: 'alloc',
  idle: 'idle',
} as const;

export type NodeState = keyof typeof nodeStates;

export function loadOf({ usedCpus, cpus }: Worker): NodeState {
  return usedCpus === 0 ? 'idle' : usedCpus < cpus ? 'mixed' : 'allocated';
}

export function nodeStateOf(worker: Worker): NodeState {
  if (worker.state === 'lost') return 'down';
  if (worker.draining || worker.fault !== null) return worker.running > 0 ? 'draining' : 'drained';
  return loadOf(worker);
}

export const isResponding = ({ state }: Worker): boolean => state === 'active';

/** Why it takes no jobs. */
export function outageOf({ state, draining, drainReason, fault }: Worker): string | undefined {
  if (state === 'lost') return 'Not responding';
  return draining ? (drainReason ?? 'Drained') : (fault ?? undefined);
}

export const inMebibytes = (bytes: number): number => Math.floor(bytes / mebibyte);

/** Such as `gpu:a100:4,scratch:100`. */
export function nodeGresOf({ gpus, gpuTypes, resources }: Worker): string {
  const types = [...new Set(gpuTypes)].map((type) => `gpu:${type}:${gpuTypes.filter((each) => each === type).length}`);
  const ofGpus = types.length === 0 && gpus > 0 ? [`gpu:${gpus}`] : types;
  return [...ofGpus, ...Object.entries(resources).map((pair) => pair.join(':'))].join() || '(null)';
}

export function usedGresOf({ gpus, usedGpus, usedResources }: Worker): string {
  return (
    [...(gpus > 0 ? [`gpu:${usedGpus}`] : []), ...Object.entries(usedResources).map((pair) => pair.join(':'))].join() ||
    '(null)'
  );
}

/** A closed queue takes no jobs, and a paused one starts none. */
export function partitionStateOf({ closed, paused }: Queue): string {
  return closed ? (paused ? 'inactive' : 'drain') : paused ? 'down' : 'up';
}

export const isDefault = ({ name }: Queue): boolean => name === defaultPartition;

export function workersIn({ name }: Queue, workers: readonly Worker[]): Worker[] {
  return workers.filter(({ queues }) => queues.includes(name));
}
