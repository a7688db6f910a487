import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { devHome, devPointerPath } from '../../client/discovery.js';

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
