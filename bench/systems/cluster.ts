import type { Daemon } from './daemon.js';

export const payloadBytes = 256;

export interface Writer extends AsyncDisposable {
  /** Resolves once a new write of about `payloadBytes` is confirmed. */
  write(): Promise<unknown>;
}

/** Three servers that replicate writes. Disposing of it ends them and removes their data. */
export interface Cluster extends AsyncDisposable {
  readonly servers: readonly Daemon[];
  /** Waits until every server is up and follows the same leader. */
  leader(): Promise<Daemon>;
}

export function nth<T>(items: readonly T[], index: number): T {
  const item = items[index];
  if (item === undefined) throw new Error(`there is no item ${index} among ${items.length}`);
  return item;
}

let serial = 0;

/** Text that differs from all before it, so that no system can store two as one. */
export function distinctText(length: number): string {
  return String(serial++).padStart(length, 'x');
}
