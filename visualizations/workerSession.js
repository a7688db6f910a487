// Generated from src/machines/worker-session.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'workerSession',
  initial: 'silent',
  on: {
    hello: [
      { guard: 'isNameInUse', actions: 'refuse' },
      { target: '.joining', actions: 'attach' },
    ],
  },
  states: {
    joining: {
      description: 'Once the join is applied, so is all that came before it, and the two sides can be compared.',
      entry: 'proposeJoin',
      on: { joinApplied: 'active', closed: 'silent' },
    },
    active: {
      entry: 'welcome',
      on: { closed: 'silent', tick: [{ guard: 'isQuiet', target: 'silent' }, { actions: 'sendHeartbeat' }] },
    },
    silent: { entry: 'hangUp', on: { tick: { guard: 'isGraceOver', target: 'lost' } } },
    lost: { entry: 'proposeLoss' },
  },
});
