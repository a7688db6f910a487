import { createMachine } from 'xstate';
import type { ChartTypes } from './implement.js';

export type LinkEvent = { type: 'greeted' } | { type: 'closed' } | { type: 'peerDialledUs' };

/** Our connection to one peer, redialled for as long as the peer is wanted. */
export const linkChart = createMachine({
  types: {} as ChartTypes<
    LinkEvent,
    'dial' | 'hangUp' | 'resetBackoff' | 'growBackoff',
    never,
    'handshakeTimeout' | 'backoff'
  >,
  id: 'link',
  initial: 'connecting',
  states: {
    connecting: {
      entry: 'dial',
      on: { greeted: 'open', closed: 'backoff' },
      after: { handshakeTimeout: 'backoff' },
    },
    open: {
      entry: 'resetBackoff',
      on: { closed: 'backoff' },
    },
    backoff: {
      entry: 'hangUp',
      exit: 'growBackoff',
      on: { peerDialledUs: 'connecting' },
      after: { backoff: 'connecting' },
    },
  },
});
