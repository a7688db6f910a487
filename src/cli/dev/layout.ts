import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { z } from 'zod';
import { devHome, devPointerPath } from '../../client/discovery.js';
import { maxPort } from '../../protocol/address.js';
import { messageOf } from '../../protocol/errors.js';
import { NewerFormat } from '../../protocol/version.js';
import { parseVersioned } from '../../wal/files.js';
import { UsageError } from '../failure.js';

/** The token rides in the fragment, which a browser sends to no server. */
export function signInLink([address]: readonly string[], token: string): string {
  return `http://${address}/#token=${encodeURIComponent(token)}`;
}

/** Tells clients with nothing set where the dev cluster is. Returns how to take that back. */
export function publishPointer(controllers: readonly string[], tokenFile: string): () => void {
  const path = devPointerPath();
  const text = `${JSON.stringify({ version: 1, controllers, tokenFile })}\n`;
  mkdirSync(devHome(), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.${process.pid}`, text);
  renameSync(`${path}.${process.pid}`, path);
  return () => {
    // A later dev cluster, on other data, may have taken the pointer over.
    if (existsSync(path) && readFileSync(path, 'utf8') === text) rmSync(path);
  };
}

const version = 1;
const layoutSchema = z.object({ size: z.int().min(1), port: z.int().min(1) });

/** How many controllers there are, on consecutive ports. Their logs record both, so the first run settles them. */
export type Layout = z.infer<typeof layoutSchema>;

const host = '127.0.0.1';
const defaultLayout: Layout = { size: 3, port: 7401 };
const layoutPath = (dataDir: string): string => join(dataDir, 'layout.json');

function savedLayout(dataDir: string): Layout | undefined {
  const path = layoutPath(dataDir);
  if (!existsSync(path)) return undefined;
  try {
    return layoutSchema.parse(parseVersioned(path, readFileSync(path, 'utf8'), version));
  } catch (cause) {
    if (cause instanceof NewerFormat) throw cause;
    throw new Error(`cannot read ${path}. Delete it, and give the --size and --port of the first run`, { cause });
  }
}

export function chooseLayout(dataDir: string, wanted: Partial<Layout>): Layout {
  const saved = savedLayout(dataDir);
  const { size = (saved ?? defaultLayout).size, port = (saved ?? defaultLayout).port } = wanted;
  if (port + size - 1 > maxPort) throw new UsageError(`--port ${port} leaves no room for ${size} controllers`);
  if (saved && (saved.size !== size || saved.port !== port)) {
    throw new UsageError(
      `${dataDir} holds a cluster with --size ${saved.size} --port ${saved.port}. Keep those, or choose another --data`,
    );
  }
  return { size, port };
}

export function saveLayout(dataDir: string, layout: Layout): void {
  if (!existsSync(layoutPath(dataDir)))
    writeFileSync(layoutPath(dataDir), JSON.stringify({ version, ...layout }), { flush: true });
}

export function addressesOf({ size, port }: Layout): string[] {
  return Array.from({ length: size }, (_, index) => `${host}:${port + index}`);
}

/** Before anything is saved, so that a first run on a busy port settles nothing. */
export async function checkPortsAreFree({ size, port: first }: Layout): Promise<void> {
  for (let port = first; port < first + size; port++) {
    const probe = createServer().listen(port, host);
    try {
      await once(probe, 'listening');
    } catch (cause) {
      throw new Error(`cannot use port ${port} (${messageOf(cause)}). Free it, or choose another --port`, { cause });
    }
    await once(probe.close(), 'close');
  }
}
