import { createMachine } from 'xstate';
import type { ChartTypes } from './implement.js';

export type SchedulerEvent = { type: 'changed' | 'turn' | 'planApplied' } | { type: 'planned'; count: number };

/** One plan is in the log at a time, so each is made from a state that includes the last. */
export const schedulerChart = createMachine({
  types: {} as ChartTypes<SchedulerEvent, 'awaitTurn' | 'beginPass' | 'continuePass', 'hasAssignments'>,
  id: 'scheduler',
  initial: 'idle',
  states: {
    idle: { on: { changed: 'due' } },
    due: {
      description: 'All the changes that come before its turn share one pass.',
      entry: 'awaitTurn',
      on: { turn: 'planning' },
    },
    planning: {
      description: 'A long pass takes several turns, and heartbeats go in between.',
      entry: ['beginPass', 'continuePass'],
      initial: 'current',
      on: { turn: { actions: 'continuePass' } },
      states: {
        current: {
          on: {
            changed: 'outdated',
            planned: [{ guard: 'hasAssignments', target: '#scheduler.committing' }, { target: '#scheduler.idle' }],
          },
        },
        outdated: {
          on: { planned: [{ guard: 'hasAssignments', target: '#scheduler.committing' }, { target: '#scheduler.due' }] },
        },
      },
    },
    committing: { on: { planApplied: 'due' } },
  },
});
