import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { readTokenFile } from '../input/access.js';

export const secretFile = 'secret';

export function freshSecret(): string {
  return randomBytes(32).toString('hex');
}

export function savedSecret(path: string): string | undefined {
  return existsSync(path) ? readTokenFile(path) : undefined;
}

export function saveSecret(path: string, secret: string): void {
  writeFileSync(path, `${secret}\n`, { mode: 0o600, flag: 'wx', flush: true });
}
