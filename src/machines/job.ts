import { createMachine } from 'xstate';

export type JobMove =
  'hold' | 'release' | 'assign' | 'start' | 'succeed' | 'fail' | 'failAgain' | 'requeue' | 'cancel' | 'retry';

/**
 * The life of a job. Jobs are plain records: this chart is read once into the table that guards every change.
 * An array follows its tasks, and can be held or retried while it runs, which leaves its state as it is.
 */
export const jobChart = createMachine({
  types: {} as { events: { type: JobMove } },
  id: 'job',
  initial: 'pending',
  states: {
    pending: {
      description: 'Only an array fails again: when its retried tasks are cancelled unstarted, and others had failed.',
      on: { assign: 'starting', hold: 'pending', release: 'pending', cancel: 'cancelled', failAgain: 'failed' },
    },
    starting: {
      on: { start: 'running', succeed: 'done', fail: 'failed', requeue: 'pending', cancel: 'cancelled' },
    },
    running: {
      on: { succeed: 'done', fail: 'failed', requeue: 'pending', cancel: 'cancelled' },
    },
    done: {},
    failed: { on: { retry: 'pending' } },
    cancelled: { on: { retry: 'pending' } },
  },
});
