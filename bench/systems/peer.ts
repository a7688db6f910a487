import { spawnSync } from 'node:child_process';
import { isRoot, seesOnlyLoopback } from '../isolation.js';

/** Another system that xce is compared with. */
export interface Peer {
  readonly name: string;
  readonly programs: readonly string[];
  /** It may look for other hosts by itself. */
  readonly needsIsolation?: true;
  readonly needsRoot?: true;
  /** Any text whose first dotted number, or date, is the version. */
  version(): string;
}

export function obstacleTo({ programs, needsIsolation, needsRoot }: Peer): string | undefined {
  const missing = programs.find((program) => spawnSync('sh', ['-c', 'command -v "$0"', program]).status !== 0);
  if (missing) return `${missing} is not on PATH`;
  if (needsIsolation && !seesOnlyLoopback()) return 'unshare and ip could not make a network with only loopback';
  if (needsRoot && !isRoot) return 'it needs root';
  return undefined;
}
