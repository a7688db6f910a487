import { createMachine } from 'xstate';
import type { Connection } from '../ports/network.js';
import type { WorkerHello } from '../protocol/worker-messages.js';
import type { ChartTypes } from './implement.js';

export type WorkerSessionEvent =
  { type: 'hello'; hello: WorkerHello; connection: Connection } | { type: 'joinApplied' | 'closed' | 'tick' };

type Action = 'refuse' | 'attach' | 'proposeJoin' | 'welcome' | 'sendHeartbeat' | 'hangUp' | 'proposeLoss';

/** The leader's view of one worker name. It starts in `silent`, so each new leader gives the worker a full grace. */
export const workerSessionChart = createMachine({
  types: {} as ChartTypes<WorkerSessionEvent, Action, 'isNameInUse' | 'isQuiet' | 'isGraceOver'>,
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
    silent: {
      entry: 'hangUp',
      on: { tick: { guard: 'isGraceOver', target: 'lost' } },
    },
    lost: { entry: 'proposeLoss' },
  },
});
