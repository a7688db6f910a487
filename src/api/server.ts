import type { AddressInfo } from 'node:net';
import type { Controller } from '../actors/contract.js';
import type { Clock } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import { messageOf } from '../protocol/errors.js';
import { refuse, succeed, type Result } from '../protocol/result.js';
import type { Service } from './contract.js';
import { createAuthenticator } from './edge/authentication.js';
import type { Backend, EdgeContext } from './edge/context.js';
import { Http } from './edge/http.js';
import { Sockets } from './edge/sockets.js';

/** How long a closing server waits for replies in flight. */
const drainMs = 1000;

export interface ServerOptions {
  readonly host: string;
  readonly port: number;
  readonly secret: string;
  readonly logger: Logger;
  readonly clock: Clock;
}

export interface Server {
  readonly port: number;
  /** Until this is called, everything but /healthz is answered with `not_ready`. */
  serve(controller: Controller, service: Service): void;
  /** Lets replies in flight leave, then ends every connection. */
  close(): Promise<void>;
}

/** Binds a controller's one port, for peers, workers, clients and HTTP alike. */
export async function startServer({ host, port, secret, logger, clock }: ServerOptions): Promise<Server> {
  let backend: Result<Backend> = refuse('not_ready', 'the controller is starting');
  let closing: Promise<void> | undefined;
  const context: EdgeContext = { clock, logger, authenticate: createAuthenticator(secret), backend: () => backend };
  const http = new Http(context);
  const sockets = new Sockets(context);
  const { server } = http.app;
  server.on('upgrade', (request, socket, head) => sockets.upgrade({ request, socket, head }));

  try {
    await http.app.listen({ host, port });
  } catch (error) {
    const isTaken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const cause = isTaken ? 'the port is in use; stop what holds it or choose another' : messageOf(error);
    throw new Error(`cannot listen on ${host}:${port}: ${cause}`, { cause: error });
  }
  server.on('error', (error) => logger.error({ err: error }, 'a connection could not be accepted'));

  async function close(): Promise<void> {
    backend = refuse('not_ready', 'the controller is stopping');
    const drained = Promise.all([http.answered(), sockets.drainClients()]);
    const closed = http.close();
    await new Promise<void>((resolve) => {
      const cancelDeadline = clock.after(drainMs, resolve);
      void drained.then(cancelDeadline).then(resolve);
    });
    server.closeAllConnections();
    await Promise.all([sockets.endAll(), closed]);
  }

  return {
    port: (server.address() as AddressInfo).port,
    serve(controller, service) {
      if (!closing) backend = succeed({ controller, service });
    },
    close: () => (closing ??= close()),
  };
}
