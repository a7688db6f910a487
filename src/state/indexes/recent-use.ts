import { hourMs } from '../../protocol/time.js';
import type { UsageRow } from '../rows.js';
import type { Sign } from './id-set.js';

const rememberedHours = 24;
const halfLifeHours = 6;

interface OwnerUse {
  /** CPU time that ended attempts held, by hour. */
  readonly past: Map<number, number>;
  cpus: number;
  /** The sum, over the CPUs held now, of the second at which each was assigned. */
  sinceSeconds: number;
}

/** What each owner has had of the cluster lately, for fair shares. Its times have the clock's steps taken out. */
export class RecentUse {
  private readonly accounts = new Map<string, OwnerUse>();

  countPast({ owner, hour, steppedHours = 0, cpuMs }: UsageRow, sign: Sign): void {
    const { past } = this.accountOf(owner);
    past.set(hour - steppedHours, (past.get(hour - steppedHours) ?? 0) + sign * cpuMs);
  }

  countLive(owner: string, cpus: number, assignedAt: number, sign: Sign): void {
    const account = this.accountOf(owner);
    account.cpus += sign * cpus;
    account.sinceSeconds += sign * cpus * Math.floor(assignedAt / 1000);
  }

  /** CPU time that is held now or was lately, with the older counting for less. */
  cpuMsOf(owner: string, now: number): number {
    const account = this.accounts.get(owner);
    if (!account) return 0;
    let cpuMs = Math.max(0, account.cpus * (now / 1000) - account.sinceSeconds) * 1000;
    // Steps are rounded to whole hours, which can put the present hour one ahead.
    for (let age = -1; age < rememberedHours; age++) {
      cpuMs += (account.past.get(Math.floor(now / hourMs) - age) ?? 0) * 0.5 ** (Math.max(0, age) / halfLifeHours);
    }
    return cpuMs;
  }

  private accountOf(owner: string): OwnerUse {
    const account = this.accounts.get(owner) ?? { past: new Map(), cpus: 0, sinceSeconds: 0 };
    this.accounts.set(owner, account);
    return account;
  }
}
