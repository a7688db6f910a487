// What the list of workers and the page of one have in common.
import type { JSX } from 'preact';
import type { Holding, Worker } from '../../protocol/workers.js';
import type { Cluster } from '../data/cluster.js';
import { count, counted, size, sum } from '../format.js';
import { workerPath } from '../route.js';
import { Actions } from './actions.js';
import { Badge } from './basics.js';
import { Meter } from './meter.js';

export type Resource = 'cpus' | 'memoryBytes' | 'gpus';

export const amountOf = (resource: Resource, amount: number): string =>
  resource === 'memoryBytes' ? size(amount) : count(amount);

/** Such as `4 CPUs, 8 GiB, 1 GPU`. */
export function describeHolding({ cpus, memoryBytes, gpus }: Holding): string {
  return [counted(cpus, 'CPU'), memoryBytes > 0 && size(memoryBytes), gpus > 0 && counted(gpus, 'GPU')]
    .filter(Boolean)
    .join(', ');
}

/** By name, so that an owner's colour does not change with every job. */
export function holdersOf(workers: readonly Worker[]): Holding[] {
  const totals = new Map<string, Holding>();
  for (const { owner, cpus, memoryBytes, gpus } of workers.flatMap(({ holders }) => holders)) {
    const total = totals.get(owner) ?? { owner, cpus: 0, memoryBytes: 0, gpus: 0 };
    totals.set(owner, {
      owner,
      cpus: total.cpus + cpus,
      memoryBytes: total.memoryBytes + memoryBytes,
      gpus: total.gpus + gpus,
    });
  }
  return [...totals.values()].sort((a, b) => a.owner.localeCompare(b.owner));
}

export function usedOn({ usedCpus, usedMemoryBytes, usedGpus }: Worker, resource: Resource): number {
  return { cpus: usedCpus, memoryBytes: usedMemoryBytes, gpus: usedGpus }[resource];
}

/** Nothing, where there is none of that resource. */
export function holdingsMeter(
  resource: Resource,
  workers: readonly Worker[],
  colourOf: (owner: string) => string,
): JSX.Element | false {
  const whole = sum(workers.map((worker) => worker[resource]));
  const held = sum(workers.map((worker) => usedOn(worker, resource)));
  const shares = holdersOf(workers).map(({ owner, [resource]: amount }) => ({
    name: owner,
    amount,
    series: colourOf(owner),
  }));
  // A leader of release 1.0.0 names no holders.
  if (shares.length === 0) shares.push({ name: 'held', amount: held, series: 'series-rest' });
  return (
    whole > 0 && (
      <Meter shares={shares} whole={whole}>
        {held > 0 ? amountOf(resource, held) : 0} of {amountOf(resource, whole)}
      </Meter>
    )
  );
}

/** Such as `4 × a100, 2 × t4`. */
export function gpuTypesOf({ gpuTypes }: Worker): string {
  return [...new Set(gpuTypes)].map((type) => `${gpuTypes.filter((one) => one === type).length} × ${type}`).join(', ');
}

export function takesJobs({ state, draining, fault }: Worker): boolean {
  return state === 'active' && !draining && fault === null;
}

export function WorkerState({ worker }: { worker: Worker }): JSX.Element {
  const { state, draining, running, fault } = worker;
  return (
    <>
      {(state !== 'active' || takesJobs(worker)) && <Badge state={state} />}
      {fault !== null && <Badge state="out" />}
      {draining && <Badge state={running > 0 ? 'draining' : 'drained'} />}
    </>
  );
}

/** Why it is given no jobs, a sentence for each cause. */
export function obstaclesOf({ state, fault, draining, drainReason, running }: Worker): string[] {
  return [
    state === 'silent' && 'The leader does not hear it. Its jobs are lost unless it is back soon.',
    state === 'lost' && 'It was silent for too long, and its jobs were ended.',
    fault !== null && `It cannot launch jobs: ${fault}.`,
    drainReason !== null && `Reason for the drain: ${drainReason}.`,
    draining && (running > 0 ? `The drain waits for ${counted(running, 'job')}.` : 'No job is left on it.'),
  ].filter((sentence) => sentence !== false);
}

export function WorkerActions({
  cluster,
  worker: { name, draining },
}: {
  cluster: Cluster;
  worker: Worker;
}): JSX.Element {
  const question = {
    title: `Drain ${name}?`,
    detail: 'Its jobs run to their end, and it is given no new ones until it is resumed.',
    yes: 'Drain it',
    no: 'Leave it',
    takesReason: true,
  };
  const action = draining
    ? { label: 'Resume', path: `${workerPath(name)}/resume` }
    : { label: 'Drain', path: `${workerPath(name)}/drain`, question };
  return <Actions cluster={cluster} subject={name} offered={[action]} />;
}
