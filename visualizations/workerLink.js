// Generated from src/machines/worker-link.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'workerLink',
  initial: 'greeting',
  states: {
    greeting: {
      entry: 'dial',
      on: {
        welcomed: 'active',
        redirected: { target: 'greeting', reenter: true, actions: 'hangUp' },
        refused: 'refused',
        closed: 'backoff',
      },
      after: { helloTimeout: { target: 'backoff', actions: 'noteNoAnswer' } },
    },
    active: {
      entry: 'resetBackoff',
      on: { redirected: { target: 'greeting', actions: 'hangUp' }, refused: 'refused', closed: 'backoff' },
    },
    backoff: { entry: 'hangUp', exit: 'growBackoff', after: { backoff: 'greeting' } },
    refused: { entry: 'hangUp', after: { refusalPause: 'greeting' } },
  },
});
