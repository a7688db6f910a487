import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../../protocol/errors.js';
import type { InspectionPage } from '../../protocol/inspection.js';
import { contentPolicy, pageHtml } from './page.js';
import { statelyMessages } from './stately.js';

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
