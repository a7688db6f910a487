// Generated from src/machines/job.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'job',
  initial: 'pending',
  states: {
    pending: {
      description: 'Only an array fails again: when its retried tasks are cancelled unstarted, and others had failed.',
      on: { assign: 'starting', hold: 'pending', release: 'pending', cancel: 'cancelled', failAgain: 'failed' },
    },
    starting: { on: { start: 'running', succeed: 'done', fail: 'failed', requeue: 'pending', cancel: 'cancelled' } },
    running: { on: { succeed: 'done', fail: 'failed', requeue: 'pending', cancel: 'cancelled' } },
    done: {},
    failed: { on: { retry: 'pending' } },
    cancelled: { on: { retry: 'pending' } },
  },
});
