import type { Witness } from '../protocol/log-entry.js';
import type { MessageOf } from '../raft/messages.js';
import { isMajority } from '../raft/quorum.js';
import { witnessOf } from '../state/digest.js';
import type { State } from '../state/state.js';
import type { Replica } from './replica.js';

const maxOpenCheckpoints = 32;
/** How long a disagreement may wait for the report that would settle it. */
const settleMs = 2000;

function areComparable(one: string, other: string): boolean {
  return one.split(':')[0] === other.split(':')[0];
}

/** How `actual` departs from `expected`, if it does. Across digest versions only the counts can be compared. */
export function describeDivergence(actual: Witness, expected: Witness): string | undefined {
  const miscounted = Object.keys(expected.counts).find(
    (table) => (actual.counts[table] ?? 0) !== expected.counts[table],
  );
  if (miscounted !== undefined) {
    return `at LSN ${expected.lsn} it has ${actual.counts[miscounted] ?? 0} ${miscounted}, not ${expected.counts[miscounted]}`;
  }
  if (actual.digest !== expected.digest && areComparable(actual.digest, expected.digest)) {
    return `at LSN ${expected.lsn} its digest is ${actual.digest}, not ${expected.digest}`;
  }
  return undefined;
}

/** Members tell each other their digest at every no-op, and one that a majority contradicts fences itself. */
export class DigestAudit {
  /** Set while members disagree and no majority says who is right. */
  alarm: string | undefined;
  /** LSN → incarnation → digest. */
  private readonly reports = new Map<number, Map<string, string>>();

  constructor(private readonly replica: Replica) {}

  checkpoint(state: State): void {
    if (!this.replica.isTrusted) return;
    const { lsn, digest } = witnessOf(state);
    const report = { type: 'digest', lsn, digest } as const;
    for (const member of this.replica.store.members) this.replica.peers.linkTo(member)?.send(report);
    this.record(this.replica.identity.incarnation, report);
  }

  record(incarnation: string, { lsn, digest }: MessageOf<'digest'>): void {
    const digests = this.reports.get(lsn) ?? new Map<string, string>();
    this.reports.set(lsn, digests.set(incarnation, digest));
    if (this.reports.size > maxOpenCheckpoints) this.reports.delete(Math.min(...this.reports.keys()));
    // Deferred, because our own report is made in the middle of a slice.
    this.replica.ports.clock.defer(() => this.judge(lsn, false));
  }

  /** What an earlier state reported says nothing about the one that replaced it. */
  reset(): void {
    this.reports.clear();
    this.alarm = undefined;
  }

  private judge(lsn: number, isFinal: boolean): void {
    const { store, identity, ports } = this.replica;
    const digests = this.reports.get(lsn);
    const ours = digests?.get(identity.incarnation);
    if (!digests || ours === undefined || !this.replica.isTrusted) return;
    const isShared = (digest: string): boolean =>
      isMajority(store.voters, (voter) => digests.get(voter.incarnation) === digest);
    const rivals = [...digests.values()].filter((digest) => digest !== ours && areComparable(digest, ours));
    const agreed = rivals.find(isShared);

    if (isShared(ours)) {
      this.alarm = undefined;
    } else if (agreed !== undefined) {
      this.replica.diverge(`at LSN ${lsn} its digest is ${ours}, and a majority has ${agreed}`);
    } else if (rivals.length > 0 && !isFinal) {
      ports.clock.after(settleMs, () => this.judge(lsn, true));
    } else if (rivals.length > 0) {
      this.alarm = `members disagree about the state at LSN ${lsn}, and no majority says who is right`;
      ports.logger.error({ lsn, ours, rivals }, this.alarm);
    }
  }
}
