// A made-up day in a lab that has about as much to do as its machines could get through, if none ever stood idle.

const [minuteMs, hourMs] = [60_000, 3_600_000];
export const dayMs = 24 * hourMs;

export interface Machine {
  readonly name: string;
  readonly cpus: number;
  readonly gpus: number;
}

export interface Submission {
  readonly at: number;
  readonly owner: string;
  readonly nodes: number;
  readonly cpus: number;
  readonly gpus: number;
  readonly timeLimitMs: number;
  /** How long each task really takes. More than one makes an array. */
  readonly runsMs: readonly number[];
}

/** When one task of a submission started. */
export interface Start {
  readonly submission: Submission;
  readonly runMs: number;
  readonly at: number;
}

export const machines: readonly Machine[] = [
  ...Array.from({ length: 8 }, (_, index) => ({ name: `cpu${index}`, cpus: 32, gpus: 0 })),
  ...Array.from({ length: 4 }, (_, index) => ({ name: `gpu${index}`, cpus: 32, gpus: 8 })),
];

type Range = readonly [least: number, most: number];

interface Habit extends Record<'tasks' | 'nodes' | 'cpus' | 'gpus' | 'minutes', Range> {
  readonly submits: number;
}

const habits: Record<string, Habit> = {
  sweeps: { submits: 19, tasks: [100, 500], nodes: [1, 1], cpus: [1, 2], gpus: [0, 0], minutes: [10, 50] },
  gangs: { submits: 22, tasks: [1, 1], nodes: [2, 4], cpus: [32, 32], gpus: [0, 0], minutes: [45, 180] },
  training: { submits: 140, tasks: [1, 1], nodes: [1, 1], cpus: [2, 6], gpus: [1, 2], minutes: [30, 240] },
  'gpu-gangs': { submits: 16, tasks: [1, 1], nodes: [1, 2], cpus: [16, 24], gpus: [8, 8], minutes: [60, 240] },
  errands: { submits: 400, tasks: [1, 1], nodes: [1, 1], cpus: [1, 8], gpus: [0, 0], minutes: [2, 20] },
};

/** In the order of their arrival. People ask for one to three times as long as their jobs can take. */
export function labDay(seed: number): Submission[] {
  let state = seed;
  const next = (): number => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  const within = ([least, most]: Range): number => least + Math.floor(next() * (most - least + 1));
  const submit = (owner: string, habit: Habit): Submission => {
    const longestMs = within(habit.minutes) * minuteMs;
    return {
      at: within([0, dayMs - 1]),
      owner,
      nodes: within(habit.nodes),
      cpus: within(habit.cpus),
      gpus: within(habit.gpus),
      timeLimitMs: within([longestMs, 3 * longestMs]),
      runsMs: Array.from({ length: within(habit.tasks) }, () => within([Math.round(0.7 * longestMs), longestMs])),
    };
  };
  return Object.entries(habits)
    .flatMap(([owner, habit]) => Array.from({ length: habit.submits }, () => submit(owner, habit)))
    .sort((a, b) => a.at - b.at);
}
