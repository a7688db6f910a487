// Generated from src/machines/scheduler.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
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
