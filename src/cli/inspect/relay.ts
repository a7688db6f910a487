import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createInspector, type StatelyInspectionEvent } from '@statelyai/inspect';
import type { AnyActorRef } from 'xstate';
import { messageOf } from '../../protocol/errors.js';
import type { InspectionPage, InspectionRecord } from '../../protocol/inspection.js';
import { contentPolicy, pageHtml } from './page.js';

/** The library's default of 10 would cut into a chart that is three states deep. */
const serializationDepthLimit = 32;

function translate(record: InspectionRecord, rootId: string): StatelyInspectionEvent[] {
  const messages: StatelyInspectionEvent[] = [];
  // Given an actor by hand, the library knows neither its name nor its root, and stamps it with our own time.
  const known = { rootId, createdAt: String(record.timeMs), ...(record.kind === 'actor' && { name: record.name }) };
  const inspector = createInspector(
    { send: (message) => messages.push({ ...message, ...known }) },
    { serializationDepthLimit },
  );
  const snapshot = { status: record.status, value: record.value ?? undefined, context: {} };

  if (record.kind === 'actor') {
    const config: unknown = record.chart === null ? { id: record.name } : JSON.parse(record.chart);
    const parent = record.parent === null ? undefined : { sessionId: record.parent };
    inspector.actor(
      { sessionId: record.actor, logic: { config }, _parent: parent } as unknown as AnyActorRef,
      snapshot,
    );
    inspector.snapshot(record.actor, snapshot, { event: { type: 'xstate.init' } });
  } else {
    const event = record.event ?? { type: 'xce.skipped' };
    inspector.event(record.actor, event);
    inspector.snapshot(record.actor, snapshot, { event });
  }
  return messages;
}

/** A controller's records, as the messages that the Stately Inspector expects. */
export function statelyMessages({ records, root }: InspectionPage): StatelyInspectionEvent[] {
  return records.flatMap((record) => translate(record, root));
}

const maxConnections = 64;

interface RelayOptions {
  /** 0 for any free one. */
  readonly port: number;
  readonly inspector: URL;
  read(cursor: string | undefined): Promise<InspectionPage>;
}

type Response = [status: number, body: string, type?: string];

function isSame(given: string, secret: string): boolean {
  const [one, other] = [Buffer.from(given), Buffer.from(secret)];
  return one.length === other.length && timingSafeEqual(one, other);
}

/** The path keeps out other users of this machine, Origin other sites, and Host a name that was pointed at loopback. */
async function respond(request: IncomingMessage, page: URL, options: RelayOptions): Promise<Response> {
  const { method, url = '', headers } = request;
  if (headers.host !== page.host) return [403, 'open the address that xce inspect printed'];
  const isOwnOrigin = headers.origin === page.origin || (headers.origin === undefined && method === 'GET');
  if (!isOwnOrigin) return [403, 'only the page that xce inspect serves may ask for this'];

  const [path = '', query] = url.split('?');
  if (method === 'GET' && isSame(path, page.pathname)) return [200, pageHtml(options.inspector), 'text/html'];
  // A POST, because browsers name no Origin on a page's own GET.
  if (method !== 'POST' || !isSame(path, `${page.pathname}/records`)) return [404, 'there is no such page'];
  try {
    const read = await options.read(new URLSearchParams(query).get('cursor') ?? undefined);
    const { node, isFresh, skipped, cursor } = read;
    return [
      200,
      JSON.stringify({ node, isFresh, skipped, cursor, messages: statelyMessages(read) }),
      'application/json',
    ];
  } catch (error) {
    return [502, messageOf(error)];
  }
}

/** Serves the page on loopback. Each tab keeps its own cursor, so nothing is queued here, and nothing read without one. */
export async function startRelay(options: RelayOptions): Promise<{ page: URL; server: Server }> {
  const server = createServer();
  server.maxConnections = maxConnections;
  await once(server.listen(options.port, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const page = new URL(`http://127.0.0.1:${port}/${randomBytes(24).toString('base64url')}`);

  server.on('request', (request, response) => {
    void respond(request, page, options).then(([status, body, type = 'text/plain']) => {
      response.writeHead(status, {
        'content-type': `${type}; charset=utf-8`,
        'content-security-policy': contentPolicy(options.inspector),
        'cache-control': 'no-store',
        'referrer-policy': 'same-origin',
        'x-content-type-options': 'nosniff',
      });
      response.end(body);
    });
  });
  return { page, server };
}
