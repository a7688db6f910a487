// Generated from src/machines/commit.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'commit',
  initial: 'pending',
  states: {
    pending: {
      on: { ack: 'committed', timeout: 'failed', demotion: 'failed', truncation: 'failed', quorumLost: 'failed' },
    },
    committed: { type: 'final', output: 'ack' },
    failed: { type: 'final', output: ({ event }) => event.type },
  },
  output: ({ event }) => event.output,
});
