import { areComparable } from '../../protocol/log-entry.js';
import type { MessageOf } from '../../raft/messages.js';
import { isMajority } from '../../raft/quorum.js';
import type { ApplyPump } from './apply-pump.js';
import type { LogStore } from './log-store.js';
import type { Peers } from './peers/peers.js';
import type { Scope } from './scope.js';

const maxOpenCheckpoints = 32;
/** How long a disagreement may wait for the report that would settle it. */
const settleMs = 2000;

/** Members tell each other their digest at every no-op, and one that a majority contradicts fences itself. */
export class DigestAudit {
  /** Set while members disagree and no majority says who is right. */
  alarm: string | undefined;
  /** LSN → incarnation → digest. */
  private readonly reports = new Map<number, Map<string, string>>();

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly pump: ApplyPump,
    private readonly peers: Peers,
  ) {}

  checkpoint(): void {
    if (!this.pump.isTrusted) return;
    const { lsn, digest } = this.pump.witness;
    const report = { type: 'digest', lsn, digest } as const;
    for (const member of this.store.members) this.peers.linkTo(member)?.send(report);
    this.record(this.store.identity.incarnation, report);
  }

  record(incarnation: string, { lsn, digest }: MessageOf<'digest'>): void {
    const digests = this.reports.get(lsn) ?? new Map<string, string>();
    this.reports.set(lsn, digests.set(incarnation, digest));
    if (this.reports.size > maxOpenCheckpoints) this.reports.delete(Math.min(...this.reports.keys()));
    // Deferred, because our own report is made in the middle of a slice.
    this.scope.clock.defer(() => this.judge(lsn, false));
  }

  /** What an earlier state reported says nothing about the one that replaced it. */
  reset(): void {
    this.reports.clear();
    this.alarm = undefined;
  }

  private judge(lsn: number, isFinal: boolean): void {
    const { scope, store } = this;
    const digests = this.reports.get(lsn);
    const ours = digests?.get(store.identity.incarnation);
    if (!digests || ours === undefined || !this.pump.isTrusted) return;
    const isShared = (digest: string): boolean =>
      isMajority(store.voters, (voter) => digests.get(voter.incarnation) === digest);
    const rivals = [...digests.values()].filter((digest) => digest !== ours && areComparable(digest, ours));
    const agreed = rivals.find(isShared);

    if (isShared(ours)) {
      this.alarm = undefined;
    } else if (agreed !== undefined) {
      this.scope.diverge(`at LSN ${lsn} its digest is ${ours}, and a majority has ${agreed}`);
    } else if (rivals.length > 0 && !isFinal) {
      scope.clock.after(settleMs, () => this.judge(lsn, true));
    } else if (rivals.length > 0) {
      this.alarm = `members disagree about the state at LSN ${lsn}, and no majority says who is right`;
      scope.logger.error({ lsn, ours, rivals }, this.alarm);
    }
  }
}
