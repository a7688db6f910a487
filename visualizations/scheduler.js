// Generated from src/machines/scheduler.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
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
