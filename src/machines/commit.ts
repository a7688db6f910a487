import { createMachine } from 'xstate';

/** The events that can resolve a registration. The first to arrive becomes the chart's output. */
export type Resolution = 'ack' | 'timeout' | 'demotion' | 'truncation' | 'quorumLost';

/**
 * One WAIT registration: a requester waiting to hear whether its entry commits. Both ends are final, so it resolves
 * exactly once. `failed` means that we cannot confirm the entry, not that it will never commit.
 */
export const commitChart = createMachine({
  types: {} as { events: { type: Resolution }; output: Resolution },
  id: 'commit',
  initial: 'pending',
  states: {
    pending: {
      on: { ack: 'committed', timeout: 'failed', demotion: 'failed', truncation: 'failed', quorumLost: 'failed' },
    },
    committed: { type: 'final', output: 'ack' },
    failed: { type: 'final', output: ({ event }) => event.type },
  },
  output: ({ event }) => event.output as Resolution,
});
