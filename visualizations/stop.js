// Generated from src/machines/stop.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'stop',
  initial: 'wanted',
  states: {
    wanted: {
      on: {
        finish: 'ending',
        fail: 'ending',
        exceed: 'expiring',
        preempt: 'preempting',
        requeue: 'requeueing',
        cancel: 'cancelling',
      },
    },
    expiring: {
      description: 'It is past a limit, and fails whatever its exit code, unless it is requeued in its grace.',
      on: { requeue: 'requeueing', cancel: 'cancelling' },
    },
    ending: {
      description: 'It has its result, and what is left on its other workers is being ended.',
      on: { cancel: 'cancelling' },
    },
    preempting: {
      description: 'A command that finishes before the signal reaches it keeps its result, and does not run again.',
      on: { finish: 'ending', requeue: 'requeueing', cancel: 'cancelling' },
    },
    requeueing: {
      description: 'It waits again however it exits, so a job can requeue itself and then leave.',
      on: { cancel: 'cancelling' },
    },
    cancelling: {},
  },
});
