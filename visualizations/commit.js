// Generated from src/machines/commit.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'commit',
  context: { outcome: null },
  initial: 'pending',
  states: {
    pending: {
      on: {
        ack: { target: 'committed', actions: 'recordOutcome' },
        timeout: { target: 'failed', actions: 'recordOutcome' },
        demotion: { target: 'failed', actions: 'recordOutcome' },
        truncation: { target: 'failed', actions: 'recordOutcome' },
        quorumLost: { target: 'failed', actions: 'recordOutcome' },
      },
    },
    committed: { type: 'final' },
    failed: { type: 'final' },
  },
});
