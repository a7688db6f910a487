import { createMachine } from 'xstate';
import type { ChartTypes } from './implement.js';

export type WorkerLinkEvent = { type: 'welcomed' } | { type: 'redirected' } | { type: 'refused' } | { type: 'closed' };

/** A worker's one connection, which goes from controller to controller until a leader welcomes it. */
export const workerLinkChart = createMachine({
  types: {} as ChartTypes<
    WorkerLinkEvent,
    'dial' | 'hangUp' | 'noteNoAnswer' | 'resetBackoff' | 'growBackoff',
    never,
    'helloTimeout' | 'backoff' | 'refusalPause'
  >,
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
      on: {
        redirected: { target: 'greeting', actions: 'hangUp' },
        refused: 'refused',
        closed: 'backoff',
      },
    },
    backoff: {
      entry: 'hangUp',
      exit: 'growBackoff',
      after: { backoff: 'greeting' },
    },
    refused: {
      entry: 'hangUp',
      after: { refusalPause: 'greeting' },
    },
  },
});
