import { createMachine } from 'xstate';
import type { ChartTypes } from './implement.js';

export type ApplyPumpEvent =
  { type: 'committed' } | { type: 'sliceApplied' } | { type: 'halt' } | { type: 'stateReplaced' };

/** Walks the committed log in order, a slice at a time, so that heartbeats get their turn in between. */
export const applyPumpChart = createMachine({
  types: {} as ChartTypes<ApplyPumpEvent, 'scheduleSlice' | 'cancelSlice' | 'refuseWaiters', 'hasBacklog'>,
  id: 'applyPump',
  initial: 'idle',
  states: {
    idle: {
      on: {
        committed: { guard: 'hasBacklog', target: 'applying' },
        halt: 'halted',
      },
    },
    applying: {
      entry: 'scheduleSlice',
      exit: 'cancelSlice',
      on: {
        sliceApplied: [{ guard: 'hasBacklog', target: 'applying', reenter: true }, { target: 'idle' }],
        halt: 'halted',
      },
    },
    halted: {
      description: 'The state cannot be trusted. Only a snapshot from the leader ends this.',
      entry: 'refuseWaiters',
      on: { stateReplaced: [{ guard: 'hasBacklog', target: 'applying' }, { target: 'idle' }] },
    },
  },
});
