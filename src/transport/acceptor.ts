import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import type { Channel } from '../ports/network.js';
import { channels } from './channels.js';
import { SocketConnection } from './socket-connection.js';

export interface Upgrade {
  readonly request: IncomingMessage;
  readonly socket: Duplex;
  readonly head: Buffer;
}

/** Completes an upgrade that has been authenticated. A malformed one is answered here and never reaches `onOpen`. */
export function acceptUpgrade(
  { request, socket, head }: Upgrade,
  channel: Channel,
  onOpen: (connection: SocketConnection) => void,
): void {
  const { toAcceptorBytes, sendBufferBytes, acceptorReceipt: receipt } = channels[channel];
  new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: toAcceptorBytes,
    perMessageDeflate: false,
  }).handleUpgrade(request, socket, head, (opened) =>
    onOpen(new SocketConnection(opened, socket, { sendBufferBytes, receipt })),
  );
}
