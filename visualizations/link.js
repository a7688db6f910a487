// Generated from src/machines/link.ts by `npm run visualize`.
import { createMachine } from 'xstate';

export const machine = createMachine({
  id: 'link',
  initial: 'connecting',
  states: {
    connecting: { entry: 'dial', on: { greeted: 'open', closed: 'backoff' }, after: { handshakeTimeout: 'backoff' } },
    open: { entry: 'resetBackoff', on: { closed: 'backoff' } },
    backoff: {
      entry: 'hangUp',
      exit: 'growBackoff',
      on: { peerDialledUs: 'connecting' },
      after: { backoff: 'connecting' },
    },
  },
});
