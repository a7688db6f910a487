// What the list of workers and the page of one have in common.
import type { JSX } from 'preact';
import type { Holding, Worker } from '../../protocol/workers.js';
import type { Cluster } from '../data/cluster.js';
import { count, counted, size } from '../format.js';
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

/** Nothing, where there is none of that resource. */
export function holdingsMeter(
  resource: Resource,
  whole: number,
  holders: readonly Holding[],
  colourOf: (owner: string) => string,
): JSX.Element | false {
  const shares = holders.map(({ owner, [resource]: amount }) => ({ name: owner, amount, series: colourOf(owner) }));
  const held = shares.reduce((total, { amount }) => total + amount, 0);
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
