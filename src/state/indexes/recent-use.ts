import { hourMs } from '../../protocol/time.js';
import type { Amounts } from '../amounts.js';
import type { UsageRow } from '../rows.js';
import type { Sign } from './id-set.js';

const rememberedHours = 24;
const halfLifeHours = 6;
export const gibibyte = 2 ** 30;

export const sharedKinds = ['cpus', 'memoryBytes', 'gpus'] as const;
export type SharedKind = (typeof sharedKinds)[number];

/** Memory is counted in whole units, so that sums stay exact however often attempts come and go. */
const unitOf = { cpus: 1, memoryBytes: 2 ** 26, gpus: 1 } as const;

/** One owner's use of one kind. */
interface Account {
  /** What ended attempts held, times milliseconds, by hour. */
  readonly past: Map<number, number>;
  units: number;
  /** The sum, over the units held now, of the second at which each was assigned. */
  sinceSeconds: number;
}

/** What each owner has had of the cluster lately, for fair shares. Its times have the clock's steps taken out. */
export class RecentUse {
  private readonly accounts = new Map<string, Record<SharedKind, Account>>();

  countPast({ owner, hour, steppedHours = 0, cpuMs, gpuMs, memoryMs = 0 }: UsageRow, sign: Sign): void {
    const held = { cpus: cpuMs, memoryBytes: memoryMs * gibibyte, gpus: gpuMs };
    for (const kind of sharedKinds) {
      const { past } = this.accountsOf(owner)[kind];
      if (held[kind] > 0) past.set(hour - steppedHours, (past.get(hour - steppedHours) ?? 0) + sign * held[kind]);
    }
  }

  countLive(owner: string, need: Amounts, assignedAt: number, sign: Sign): void {
    const accounts = this.accountsOf(owner);
    for (const kind of sharedKinds) {
      const units = sign * Math.ceil((need.get(kind) ?? 0) / unitOf[kind]);
      accounts[kind].units += units;
      accounts[kind].sinceSeconds += units * Math.floor(assignedAt / 1000);
    }
  }

  /** How much is held now or was lately, times milliseconds, with the older counting for less. */
  of(owner: string, kind: SharedKind, now: number): number {
    const account = this.accounts.get(owner)?.[kind];
    if (!account) return 0;
    let use = Math.max(0, account.units * (now / 1000) - account.sinceSeconds) * 1000 * unitOf[kind];
    // Steps are rounded to whole hours, which can put the present hour one ahead.
    for (let age = -1; age < rememberedHours && account.past.size > 0; age++) {
      use += (account.past.get(Math.floor(now / hourMs) - age) ?? 0) * 0.5 ** (Math.max(0, age) / halfLifeHours);
    }
    return use;
  }

  private accountsOf(owner: string): Record<SharedKind, Account> {
    const unused = (): Account => ({ past: new Map(), units: 0, sinceSeconds: 0 });
    const accounts = this.accounts.get(owner) ?? { cpus: unused(), memoryBytes: unused(), gpus: unused() };
    this.accounts.set(owner, accounts);
    return accounts;
  }
}
