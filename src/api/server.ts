import type { IncomingMessage } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { Controller } from '../actors/controller.js';
import type { Clock } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import { messageOf, type Failure } from '../protocol/errors.js';
import { refuse, succeed, type Result } from '../protocol/result.js';
import type { Status } from '../protocol/status.js';
import { createAuthenticator, isTokenLive } from './authentication.js';
import type { Caller, Service } from './contract.js';
import { ConnectionRegistry } from './edge/connection-registry.js';
import type { Backend, EdgeContext, Tls } from './edge/context.js';
import { fencedStatus } from './edge/failures.js';
import { Http } from './edge/http.js';
import { Sockets } from './edge/sockets.js';

/** How long a closing server waits for replies in flight. */
const drainMs = 1000;
/** A revocation that arrives inside a snapshot comes with no event. */
const revocationSweepMs = 1000;

export interface ServerOptions {
  readonly host: string;
  readonly port: number;
  readonly secret: string;
  readonly tls?: Tls;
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
export async function startServer({ host, port, secret, tls, logger, clock }: ServerOptions): Promise<Server> {
  await tls?.verify?.();
  let backend: Result<Backend> = refuse('not_ready', 'the controller is starting');
  let closing: Promise<void> | undefined;
  const served = (): Controller | undefined => (backend.ok ? backend.value.controller : undefined);
  const authenticate = createAuthenticator(secret, served);
  const connections = new ConnectionRegistry(clock);
  const endRevoked = (): void =>
    connections.endRevoked((tokenId) => !backend.ok || isTokenLive(backend.value.controller.state, tokenId));
  const sweep = setInterval(endRevoked, revocationSweepMs).unref();

  function admit({ headers, socket }: IncomingMessage): Result<Caller> {
    const caller = authenticate(headers.authorization);
    const error = caller.ok ? connections.authenticated(socket, caller.value) : undefined;
    return error ? { ok: false, error } : caller;
  }

  function statusDespite({ code }: Failure): Status | undefined {
    return code === 'fenced' && backend.ok ? fencedStatus(backend.value.controller.status()) : undefined;
  }

  const context: EdgeContext = { clock, logger, tls, admit, statusDespite, backend: () => backend };
  const http = new Http(context);
  const sockets = new Sockets(context);
  const { server } = http.app;
  server.on('connection', (socket: Socket) => connections.accepted(socket));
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
    clearInterval(sweep);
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
      controller.onPublished((batch) => {
        // Deferred, so that whoever revokes their own token still hears that it worked.
        if (batch.some(({ events }) => events[0]?.type === 'token.revoked')) clock.defer(endRevoked);
      });
    },
    close: () => (closing ??= close()),
  };
}
