import { createServer, IncomingMessage } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { Socket } from 'node:net';
import cors from '@fastify/cors';
import fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { failure, type Failure } from '../../protocol/errors.js';
import { limits, sizeLimit } from '../../protocol/limits.js';
import { suffices } from '../../protocol/roles.js';
import { Metrics } from '../metrics.js';
import { openApiDocument } from '../openapi.js';
import type { EdgeContext } from './context.js';
import { isDashboardPath, serveDashboard } from './dashboard.js';
import { endWithFailure, fencedMetrics, sendFailure } from './failures.js';
import { Gateway } from './gateway.js';
import { bodySilenceMs, BodyWatch } from './http-body.js';
import { serveMemberViews } from './member-views.js';
import { addRoutes } from './routes.js';

/**
 * A request that counts as an upgrade only if it asks for WebSocket. Node hands every request whose `upgrade` is true
 * to the upgrade listener, with its body unread, and curl and Java offer HTTP/2 that way on ordinary requests.
 * Node 20 has no option for declining an offer.
 */
export class IncomingRequest extends IncomingMessage {
  /** Only declared: Node's constructor sets `upgrade` before a field of ours would exist. */
  declare private offersUpgrade: boolean | null;

  get upgrade(): boolean {
    if (!this.offersUpgrade) return false;
    return this.method === 'CONNECT' || this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(offersUpgrade: boolean | null) {
    this.offersUpgrade = offersUpgrade;
  }
}

const idleConnectionMs = 72_000;
const headersTimeoutMs = 60_000;
/** Well over any id or name, so that the service is the one to refuse a long one. */
const maxParamLength = 2048;
const openPaths = new Set(['/healthz', '/readyz']);

function forViewers({ authenticated }: FastifyRequest, reply: FastifyReply, done: () => void): void {
  if (suffices(authenticated.caller.role, 'viewer')) done();
  else sendFailure(reply, failure('forbidden', 'metrics need the role viewer'));
}

/** The HTTP half of a server. */
export class Http {
  readonly app: FastifyInstance;
  private readonly gateway: Gateway;
  private readonly bodies: BodyWatch;
  private readonly unanswered = new WeakMap<Socket, number>();
  private readonly metrics = new Metrics();
  private readonly inFlight = new Map<FastifyReply, AbortController>();

  constructor(private readonly context: EdgeContext) {
    this.gateway = new Gateway(context);
    this.bodies = new BodyWatch(context.clock, (socket) =>
      this.onUnreadable(new Error(`nothing arrived for ${bodySilenceMs / 1000} s`), socket),
    );
    const app = (this.app = fastify({
      serverFactory: (handler) => {
        const options = {
          maxHeaderSize: limits.headerBytes,
          IncomingMessage: IncomingRequest as typeof IncomingMessage,
          headersTimeout: headersTimeoutMs,
          // A body has no deadline, only a limit on its silence.
          requestTimeout: 0,
          keepAliveTimeout: idleConnectionMs,
        };
        return context.tls
          ? createSecureServer({ ...options, cert: context.tls.cert, key: context.tls.key }, handler)
          : createServer(options, handler);
      },
      bodyLimit: limits.requestBytes,
      routerOptions: { maxParamLength },
      return503OnClosing: false,
      frameworkErrors: (error, _request, reply) => void this.onError(error, reply),
      clientErrorHandler: (error, socket) => this.onUnreadable(error, socket),
    }));
    app.removeAllContentTypeParsers();
    app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) => done(null, body));
    app.decorateRequest('authenticated');
    // A dashboard talks to every member. Browsers never send a bearer token by themselves, so other pages gain nothing.
    void app.register(cors, { maxAge: 600, strictPreflight: false });
    app.addHook('onRequest', (request, reply, done) => {
      reply.header('x-content-type-options', 'nosniff');
      // Every body is JSON, whatever it is labelled: `curl -d` calls it a form.
      request.raw.headers['content-type'] = undefined;
      const isOpen = openPaths.has(request.routeOptions.url ?? '') || isDashboardPath(request.url);
      const error = isOpen ? undefined : this.admit(request, reply);
      if (error) this.turnAway(request, reply, error);
      else done();
    });
    app.server.prependListener('request', (request, response) => {
      const { socket } = request;
      this.bodies.watch(request);
      const count = (step: number): number =>
        this.unanswered.set(socket, (this.unanswered.get(socket) ?? 0) + step).get(socket) ?? 0;
      if (count(1) > limits.pipelinedRequests) socket.destroy();
      else response.once('close', () => count(-1));
    });
    app.setErrorHandler((error: FastifyError, _request, reply) => this.onError(error, reply));
    app.setNotFoundHandler(({ method, url }, reply) =>
      sendFailure(reply, failure('not_found', `there is no route ${method} ${url.slice(0, 200)}`)),
    );
    app.get('/healthz', (_request, reply) => reply.send({ alive: true }));
    app.get('/readyz', (_request, reply) => {
      const backend = context.backend();
      if (backend.ok && backend.value.controller.status().ready) return reply.send({ ready: true });
      return sendFailure(reply, failure('not_ready', 'this controller cannot serve requests now'));
    });
    app.get('/metrics', { onRequest: forViewers }, async ({ authenticated }, reply) =>
      reply.type(this.metrics.contentType).send(await this.metrics.render(authenticated.backend.controller)),
    );
    app.get('/openapi.json', (_request, reply) => reply.send(openApiDocument()));
    addRoutes(app, this.gateway);
    serveMemberViews(app, context);
    serveDashboard(app, () => {
      const backend = context.backend();
      return backend.ok ? backend.value.controller : undefined;
    });
  }

  /** Stops listening and ends long polls. Settles when every connection, upgraded or not, is gone. */
  async close(): Promise<void> {
    for (const [reply, interrupt] of this.inFlight) {
      reply.header('connection', 'close');
      interrupt.abort();
    }
    await this.app.close();
    this.bodies.stop();
    this.gateway.close();
    this.metrics.close();
  }

  /** Settles when the requests now in flight have been answered. */
  async answered(): Promise<void> {
    await Promise.all([...this.inFlight.keys()].map(({ raw }) => new Promise((done) => raw.once('close', done))));
  }

  private admit(request: FastifyRequest, reply: FastifyReply): Failure | undefined {
    const caller = this.context.admit(request.raw);
    if (!caller.ok) return caller.error;
    const backend = this.context.backend();
    if (!backend.ok) return backend.error;
    if (request.raw.socket.destroyed) return failure('too_many_requests', 'too many requests were pipelined');
    const interrupt = new AbortController();
    this.inFlight.set(reply, interrupt);
    reply.raw.once('close', () => {
      this.inFlight.delete(reply);
      if (!reply.raw.writableFinished) interrupt.abort();
    });
    request.authenticated = { caller: caller.value, backend: backend.value, interrupt };
    return undefined;
  }

  /** Operators and alerts must learn of a fence, even from a controller that cannot check their tokens. */
  private turnAway({ routeOptions: { url } }: FastifyRequest, reply: FastifyReply, error: Failure): FastifyReply {
    const status = this.context.statusDespite(error);
    if (!status || (url !== '/metrics' && url !== '/v1/status')) return sendFailure(reply, error);
    // The connection is still unauthenticated, so its deadline could cut off a later request on it.
    reply.header('connection', 'close');
    return url === '/metrics' ? reply.type(this.metrics.contentType).send(fencedMetrics) : reply.send(status);
  }

  /**
   * If an earlier request on the socket is unanswered, just close: the client would take a refusal as the answer to
   * that request, which may still take effect.
   */
  private onUnreadable(error: Error, socket: Socket): void {
    const isBehind =
      (this.unanswered.get(socket) ?? 0) > 0 &&
      [...this.inFlight.keys()].some(({ request: { raw } }) => raw.socket === socket && raw.complete);
    if (isBehind) socket.destroy();
    else endWithFailure(socket, failure('invalid', `the request could not be read: ${error.message}`));
  }

  private onError(error: FastifyError, reply: FastifyReply): FastifyReply {
    const { statusCode = 500 } = error;
    if (statusCode === 413) {
      // Closing on a caller who is still sending would reset the connection before the answer is read.
      reply.removeHeader('connection');
      return sendFailure(reply, failure('too_large', sizeLimit));
    }
    if (statusCode < 500) return sendFailure(reply, failure('invalid', error.message));
    this.context.logger.error({ err: error }, 'an HTTP request failed');
    return sendFailure(reply, failure('internal', "the request failed; see the controller's log"));
  }
}
