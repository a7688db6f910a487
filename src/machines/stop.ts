import { createMachine } from 'xstate';

export type StopState = 'wanted' | 'expiring' | 'ending' | 'preempting' | 'requeueing' | 'cancelling';
export type StopCause = 'finish' | 'fail' | 'exceed' | 'preempt' | 'requeue' | 'cancel';

/**
 * Why an attempt stops, when causes meet. In every state but `wanted` its workers are told to end it, and the state in
 * which its last process goes decides what becomes of the job. Like the job chart, it is read once into a table.
 */
export const stopChart = createMachine({
  types: {} as { events: { type: StopCause } },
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
