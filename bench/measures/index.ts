import type { Measure } from '../trial.js';
import { submitMeasures } from './submit.js';

/** In the order of the report. */
export const measures: readonly Measure[] = [...submitMeasures];
