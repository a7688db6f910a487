import type { IncomingMessage } from 'node:http';
import type { Channel } from '../../ports/network.js';
import { failure } from '../../protocol/errors.js';
import { channelAt } from '../../transport/channels.js';
import { acceptUpgrade, type Upgrade } from '../../transport/network.js';
import type { SocketConnection } from '../../transport/socket-connection.js';
import type { Caller } from '../contract.js';
import { ClientConnection } from './client-connection.js';
import type { Backend, EdgeContext } from './context.js';
import { endWithFailure } from './failures.js';

const stopping = 'the controller is stopping';

const mayOpen: Record<Channel, (caller: Caller) => boolean> = {
  peer: ({ tokenId }) => tokenId === undefined,
  worker: ({ tokenId, role }) => tokenId === undefined || role === 'worker',
  client: ({ role }) => role !== 'worker',
};

/** Only browsers send an Origin. */
function isOwnOrigin({ headers: { origin, host } }: IncomingMessage): boolean {
  return origin === undefined || origin === `http://${host}` || origin === `https://${host}`;
}

/** The WebSocket half of a server: authenticates each upgrade and hands the connection to its owner. */
export class Sockets {
  private readonly open = new Map<SocketConnection, ClientConnection | undefined>();
  private hasEnded = false;

  constructor(private readonly context: EdgeContext) {}

  upgrade(upgrade: Upgrade): void {
    const { request, socket } = upgrade;
    if (!isOwnOrigin(request))
      return endWithFailure(socket, failure('forbidden', 'a page of another origin may not connect'));
    const caller = this.context.admit(request);
    if (!caller.ok) return endWithFailure(socket, caller.error, this.context.statusDespite(caller.error));
    const channel = channelAt(request.url);
    if (!channel) return endWithFailure(socket, failure('not_found', 'this path takes no WebSocket'));
    if (!mayOpen[channel](caller.value)) {
      return endWithFailure(socket, failure('forbidden', `this token may not connect as a ${channel}`));
    }
    const backend = this.context.backend();
    if (!backend.ok) return endWithFailure(socket, backend.error);

    const accept = (): void => this.accept(upgrade, channel, caller.value, backend.value);
    if (channel !== 'worker') return accept();
    // Thousands of workers come to a new leader at once. Until its turn, nothing else listens to a socket.
    socket.on('error', () => socket.destroy());
    backend.value.service.turns.take({ owner: caller.value.owner, connection: this }, accept);
  }

  /** Settles when every client has had its replies and is gone. Peers stay, since those replies may need them. */
  async drainClients(): Promise<void> {
    const clients = [...this.open].filter(([, client]) => client);
    for (const [, client] of clients) client?.drain();
    await Promise.all(clients.map(([connection]) => connection.closed));
  }

  async endAll(): Promise<void> {
    this.hasEnded = true;
    const connections = [...this.open.keys()];
    for (const connection of connections) connection.end(stopping);
    await Promise.all(connections.map(({ closed }) => closed));
  }

  private accept(upgrade: Upgrade, channel: Channel, caller: Caller, backend: Backend): void {
    if (this.hasEnded) return void upgrade.socket.destroy();
    acceptUpgrade(upgrade, channel, (connection) => {
      let client;
      if (channel === 'peer') backend.controller.consensus.acceptPeer(connection);
      else if (channel === 'worker') backend.controller.acceptWorker(connection);
      else client = new ClientConnection(connection, caller, backend, this.context.clock);
      this.open.set(connection, client);
      void connection.closed.then(() => this.open.delete(connection));
    });
  }
}
