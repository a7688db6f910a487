import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { Plan } from './plan.js';
import type { Row } from './report/result.js';
import { obstacleTo, type Peer } from './systems/peer.js';

export interface Measure {
  readonly name: string;
  run(trial: Trial): Promise<Row[]>;
}

/** One run of one measure. */
export class Trial {
  /** Of the peers that took part. */
  readonly versions: Record<string, string> = {};

  constructor(
    readonly name: string,
    readonly plan: Plan,
  ) {}

  size(full: number, quick: number): number {
    return this.plan.quick ? quick : full;
  }

  /** Counts from 1. */
  rounds(byDefault = 3): number[] {
    return Array.from({ length: this.plan.rounds ?? this.size(byDefault, 1) }, (_, index) => index + 1);
  }

  newFolder(prefix: string): string {
    return mkdtempSync(join(this.plan.scratch, `${prefix}-`));
  }

  /** Why the peer is left out, if it is. */
  skips(peer: Peer): string | undefined {
    const obstacle = this.plan.peers ? obstacleTo(peer) : 'left out by --no-peers';
    if (obstacle !== undefined) return `${peer.name}: ${obstacle}`;
    this.versions[peer.name] = /\d{8}|\d+(\.\d+)+/.exec(peer.version())?.[0] ?? 'of unknown version';
    return undefined;
  }

  progress(text: string): void {
    console.error(`${this.name}: ${text}`);
  }
}
