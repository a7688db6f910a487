import { createMachine } from 'xstate';
import type { ChartTypes } from './implement.js';

export type SchedulerEvent = { type: 'changed' } | { type: 'planned'; count: number } | { type: 'planApplied' };

/** One plan is in the log at a time, so each is made from a state that includes the last. */
export const schedulerChart = createMachine({
  types: {} as ChartTypes<SchedulerEvent, 'proposePlan', 'isEmptyPlan'>,
  id: 'scheduler',
  initial: 'idle',
  states: {
    idle: { on: { changed: 'planning' } },
    planning: {
      entry: 'proposePlan',
      on: { planned: [{ guard: 'isEmptyPlan', target: 'idle' }, { target: 'committing' }] },
    },
    committing: { on: { planApplied: 'planning' } },
  },
});
