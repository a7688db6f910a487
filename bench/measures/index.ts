import type { Measure } from '../trial.js';
import { day } from './day.js';
import { facts } from './facts.js';
import { failoverMeasures } from './failover.js';
import { jobs } from './jobs.js';
import { million } from './million.js';
import { pending } from './pending.js';
import { show } from './show.js';
import { besideSlurm, slurmStartUp } from './slurm-commands.js';
import { stalls } from './stalls.js';
import { submitMeasures } from './submit.js';
import { array, tasks } from './tasks.js';
import { crowd, workers } from './workers.js';

/** In the order of the report. */
export const measures: readonly Measure[] = [
  ...submitMeasures,
  ...failoverMeasures,
  jobs,
  pending,
  million,
  workers,
  crowd,
  tasks,
  array,
  facts,
  stalls,
  show,
  day,
  slurmStartUp,
  besideSlurm,
];
