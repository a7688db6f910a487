import { dayMs, labDay, machines, type Start } from '../load/lab-day.js';
import { atLeast, atMost, type Row, type Target } from '../report/result.js';
import { firstComeFirstServed, ourScheduler, replay } from '../systems/virtual.js';
import type { Measure } from '../trial.js';

type Figure = (starts: readonly Start[]) => number;

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
const mean = (values: readonly number[]): number => sum(values) / values.length;
const minutesWaited = ({ at, submission }: Start): number => (at - submission.at) / 60_000;

function percentBusy(kind: 'cpus' | 'gpus'): Figure {
  const heldMs = ({ at, runMs, submission }: Start): number =>
    Math.max(0, Math.min(runMs, dayMs - at)) * submission.nodes * submission[kind];
  return (starts) => (100 * sum(starts.map(heldMs))) / (dayMs * sum(machines.map((machine) => machine[kind])));
}

function meanWaitOfOwners(starts: readonly Start[]): number[] {
  const owners = [...new Set(starts.map(({ submission }) => submission.owner))];
  return owners.map((owner) => mean(starts.filter(({ submission }) => submission.owner === owner).map(minutesWaited)));
}

const figures: readonly [title: string, unit: string, figure: Figure, target?: Target][] = [
  ['CPUs in use', '%', percentBusy('cpus'), atLeast(1)],
  ['GPUs in use', '%', percentBusy('gpus'), atLeast(1)],
  ['mean wait of a job or task', ' min', (starts) => mean(starts.map(minutesWaited)), atMost(1)],
  ['mean wait, each owner counted alike', ' min', (starts) => mean(meanWaitOfOwners(starts)), atMost(1)],
  ['mean wait of the owner who waits most', ' min', (starts) => Math.max(...meanWaitOfOwners(starts))],
];

/** In virtual time, so it gives the same figures on any machine. Each round is another day. */
export const day: Measure = {
  name: 'day',
  run(trial) {
    const days = trial.rounds(5).map((round) => labDay(round * 7919));
    const ours = days.map((work) => replay(work, ourScheduler()));
    const plain = days.map((work) => replay(work, firstComeFirstServed()));
    const rows = figures.map(([title, unit, figure, target]): Row => ({
      title: `A lab's day: ${title}`,
      unit,
      samples: ours.map(figure),
      against: { label: 'first come, first served', samples: plain.map(figure) },
      target,
    }));
    return Promise.resolve(rows);
  },
};
