import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';
import type { Controller } from '../../actors/controller.js';

/** The build puts the page beside the bundle that holds this code. */
const folder = new URL('dashboard/', import.meta.url);
const assets = new Map([
  ['/', { file: 'index.html', type: 'text/html' }],
  ['/dashboard/main.js', { file: 'main.js', type: 'text/javascript' }],
  ['/dashboard/style.css', { file: 'style.css', type: 'text/css' }],
  ['/dashboard/icon.svg', { file: 'icon.svg', type: 'image/svg+xml' }],
]);
/** The addresses that a content security policy can name. It has no syntax for an IPv6 address. */
const hostSource = /^[\w.-]+:\d+$/;

/** A source with no scheme takes the page's, so a page served over https reaches its members only that way. */
function contentSecurityPolicy(addresses: readonly string[]): string {
  const reachable = ["'self'", ...addresses.filter((address) => hostSource.test(address))];
  return [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    `connect-src ${reachable.join(' ')}`,
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ].join('; ');
}

/** These paths hold no data of the cluster's but its addresses, and need no token. */
export function isDashboardPath(url: string): boolean {
  return assets.has(url.split('?', 1)[0] ?? '');
}

export function serveDashboard(app: FastifyInstance, controller: () => Controller | undefined): void {
  for (const [path, { file, type }] of assets) {
    app.get(path, async (_request, reply) => {
      const content = await readFile(new URL(file, folder));
      const members = controller()?.status().members ?? [];
      return reply
        .type(`${type}; charset=utf-8`)
        .header('content-security-policy', contentSecurityPolicy(members.map(({ address }) => address)))
        .header('referrer-policy', 'no-referrer')
        .header('cache-control', 'no-cache')
        .send(content);
    });
  }
}
