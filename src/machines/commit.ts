import { assign, createMachine } from 'xstate';

/** The events that can resolve a registration. The first to arrive is its outcome. */
export type Resolution = 'ack' | 'timeout' | 'demotion' | 'truncation' | 'quorumLost';

/**
 * One WAIT registration: a requester waiting to hear whether its entry commits. Both ends are final, so it resolves
 * exactly once. `failed` means that we cannot confirm the entry, not that it will never commit.
 */
export const commitChart = createMachine(
  {
    types: {} as { context: { outcome: Resolution | null }; events: { type: Resolution } },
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
  },
  { actions: { recordOutcome: assign({ outcome: ({ event }) => event.type }) } },
);
