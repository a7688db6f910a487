import { createMachine } from 'xstate';
import type { MessageOf } from '../raft/messages.js';
import type { ChartTypes } from './implement.js';

export type StandbyEvent =
  | { type: 'linkOpened' | 'linkClosed' | 'tick' | 'compactedPast' }
  | MessageOf<'alive' | 'appended' | 'mismatch' | 'chunkStored' | 'snapshotInstalled' | 'snapshotRejected'>;

type Action =
  | 'guessMatch'
  | 'backOff'
  | 'sendProbe'
  | 'resumeFromAck'
  | 'aimAtCommitted'
  | 'sendEntries'
  | 'beginSnapshot'
  | 'sendChunks'
  | 'endSnapshot'
  | 'reportRejection';
type Guard = 'answersProbe' | 'isCurrent' | 'isSilent' | 'isStalled' | 'isFarBehind' | 'wantsSnapshot';

/**
 * A follower as its leader sees it. Its acknowledgements count towards commits in every state, but it counts towards
 * the quorum that admits commands only while `streaming`.
 */
export const standbyChart = createMachine({
  types: {} as ChartTypes<StandbyEvent, Action, Guard, 'snapshotRetry'>,
  id: 'standby',
  initial: 'disconnected',
  on: {
    linkOpened: { target: '.catchingUp.probing', actions: 'guessMatch' },
    linkClosed: '.disconnected',
  },
  states: {
    disconnected: {},
    catchingUp: {
      initial: 'probing',
      on: { compactedPast: '.snapshotting' },
      states: {
        probing: {
          description: 'Looking for the last entry that both logs share.',
          entry: 'sendProbe',
          on: {
            appended: { target: 'replaying', actions: 'resumeFromAck' },
            mismatch: { guard: 'answersProbe', target: 'probing', reenter: true, actions: 'backOff' },
          },
        },
        replaying: {
          tags: 'receivesEntries',
          entry: ['aimAtCommitted', 'sendEntries'],
          always: { guard: 'isCurrent', target: '#standby.streaming' },
          on: {
            appended: { actions: 'sendEntries' },
            mismatch: { target: 'probing', actions: 'backOff' },
          },
        },
        snapshotting: {
          entry: 'beginSnapshot',
          exit: 'endSnapshot',
          on: {
            chunkStored: { actions: 'sendChunks' },
            snapshotInstalled: { target: 'replaying', actions: 'resumeFromAck' },
            snapshotRejected: { target: 'resting', actions: 'reportRejection' },
          },
        },
        resting: { after: { snapshotRetry: { target: 'probing', actions: 'guessMatch' } } },
      },
    },
    streaming: {
      description: 'An acknowledgement comes here only while there are entries left to send.',
      tags: 'receivesEntries',
      on: {
        appended: { actions: 'sendEntries' },
        mismatch: { target: 'catchingUp.probing', actions: 'backOff' },
        alive: { guard: 'wantsSnapshot', target: 'catchingUp.snapshotting' },
        compactedPast: 'catchingUp.snapshotting',
        tick: [
          { guard: 'isSilent', target: 'silent' },
          { guard: 'isStalled', target: 'catchingUp.probing', actions: 'guessMatch' },
          { guard: 'isFarBehind', target: 'catchingUp.replaying' },
        ],
      },
    },
    silent: {
      description: 'Connected, but not answering. Shown as disconnected.',
      on: {
        alive: 'catchingUp.replaying',
        appended: 'catchingUp.replaying',
        mismatch: { target: 'catchingUp.probing', actions: 'backOff' },
      },
    },
  },
});
