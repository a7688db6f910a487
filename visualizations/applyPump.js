// Generated from src/machines/apply-pump.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'applyPump',
  initial: 'idle',
  states: {
    idle: { on: { committed: { guard: 'hasBacklog', target: 'applying' }, halt: 'halted' } },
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
