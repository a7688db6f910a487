import { createMachine } from 'xstate';
import type { ChartTypes } from './implement.js';

export type ControllerEvent =
  | { type: 'corrupt' | 'diverged' | 'failed'; reason: string }
  | { type: 'logOpened' | 'verified' | 'healed' | 'diskWorks' | 'replaced' | 'filesSetAside' }
  | { type: 'stop' | 'transferred' | 'sealed' };

type Action =
  | 'openLog'
  | 'replay'
  | 'startRole'
  | 'stopRole'
  | 'raiseFence'
  | 'liftFence'
  | 'distrustState'
  | 'abandonReplica'
  | 'probeDisk'
  | 'greetAsNewIncarnation'
  | 'stopGreeting'
  | 'setFilesAside'
  | 'transferLeadership'
  | 'sealLog';

/** The root of the supervision tree. Whatever goes wrong, the process stays alive, says why and tries to heal. */
export const controllerChart = createMachine({
  types: {} as ChartTypes<
    ControllerEvent,
    Action,
    'isLeader' | 'mayReopenLog',
    'diskRetry' | 'diskStall' | 'replacement'
  >,
  id: 'controller',
  initial: 'recovering',
  on: {
    failed: { target: '.fenced.offline', actions: 'raiseFence' },
    stop: '.stopping',
  },
  states: {
    recovering: {
      initial: 'reading',
      states: {
        reading: {
          entry: 'openLog',
          on: {
            logOpened: 'replaying',
            corrupt: { target: '#controller.fenced.awaitingReplacement', actions: 'raiseFence' },
          },
        },
        replaying: {
          entry: 'replay',
          on: {
            verified: { target: '#controller.serving', actions: 'liftFence' },
            diverged: { target: '#controller.fenced.divergent', actions: 'raiseFence' },
          },
        },
      },
    },
    serving: {
      entry: 'startRole',
      exit: 'stopRole',
      initial: 'active',
      states: {
        active: {
          on: {
            diverged: { target: '#controller.fenced.divergent', actions: 'raiseFence' },
            stop: { guard: 'isLeader', target: 'transferring' },
          },
        },
        transferring: {
          entry: 'transferLeadership',
          on: {
            stop: {},
            transferred: '#controller.stopping',
            diverged: { target: '#controller.stopping', actions: ['raiseFence', 'distrustState'] },
            failed: { target: '#controller.stopping', actions: ['raiseFence', 'abandonReplica'] },
          },
        },
      },
    },
    fenced: {
      initial: 'offline',
      states: {
        divergent: {
          description: 'The log is sound and the state is not: it votes and acknowledges, and never stands.',
          entry: ['distrustState', 'startRole'],
          exit: 'stopRole',
          on: { healed: { target: '#controller.serving', actions: 'liftFence' } },
        },
        offline: {
          description: 'The disk failed or an invariant broke: it neither votes nor acknowledges.',
          entry: 'abandonReplica',
          after: { diskRetry: 'probingDisk' },
        },
        probingDisk: {
          entry: 'probeDisk',
          description: 'A log that only its disk has failed is opened again, as at a start. That needs no majority.',
          on: {
            diskWorks: [{ guard: 'mayReopenLog', target: '#controller.recovering' }, { target: 'awaitingReplacement' }],
            failed: 'offline',
          },
        },
        awaitingReplacement: {
          description: 'Its files stay untouched until the cluster has committed the removal of its old self.',
          entry: 'greetAsNewIncarnation',
          exit: 'stopGreeting',
          on: { replaced: 'settingAside' },
          after: { replacement: { guard: 'mayReopenLog', target: '#controller.recovering' } },
        },
        settingAside: {
          entry: 'setFilesAside',
          on: { filesSetAside: '#controller.recovering' },
        },
      },
    },
    stopping: {
      entry: 'sealLog',
      on: { sealed: 'stopped', failed: 'stopped', stop: {} },
      after: { diskStall: 'stopped' },
    },
    stopped: { type: 'final', entry: 'abandonReplica' },
  },
});
