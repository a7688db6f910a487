import assert from 'node:assert/strict';
import type { LogEntry, Position } from '../../protocol/log-entry.js';
import { Log, origin } from '../../raft/log.js';
import { decodeMembership, isSameMember, type Member, type Membership } from '../../raft/membership.js';
import type { Identity, StoredSnapshot, Vote } from '../../wal/contract.js';
import type { RecoveredLog } from '../../wal/recovery.js';
import type { Wal } from '../../wal/wal.js';

interface Configuration {
  readonly lsn: number;
  readonly payload: string;
  readonly membership: Membership;
  readonly voters: readonly Member[];
}

function configuration({ lsn, payload }: Pick<LogEntry, 'lsn' | 'payload'>): Configuration {
  const membership = decodeMembership(payload);
  return { lsn, payload, membership, voters: membership.members.filter((member) => member.voter) };
}

/** Raft's persistent state. Each change is made in memory at once and reaches the disk with the next group commit. */
export class LogStore {
  readonly log: Log;
  vote: Vote;
  /** Our own disk holds the log up to here. */
  durableLsn: number;
  snapshotLsn: number;
  /** Oldest first. A membership takes effect when it is appended, and a truncation undoes it. */
  private configurations: Configuration[] = [];

  constructor(
    readonly identity: Identity,
    readonly wal: Wal,
    { snapshot, entries, metadata }: RecoveredLog,
    private readonly onMembershipChange: () => void,
  ) {
    this.log = new Log(origin);
    this.vote = metadata.vote;
    this.snapshotLsn = snapshot?.lsn ?? 0;
    if (snapshot) this.restartAt(snapshot);
    for (const entry of entries) this.remember(entry);
    this.durableLsn = this.log.lastLsn;
  }

  get term(): number {
    return this.vote.term;
  }

  /** Undefined until this node belongs to a cluster. */
  get membership(): Membership | undefined {
    return this.configurations.at(-1)?.membership;
  }

  /** False while even the founding is only in memory, where nobody else has heard of it from us. */
  get hasDurableHistory(): boolean {
    return this.durableLsn > 0 || this.snapshotLsn > 0;
  }

  get members(): readonly Member[] {
    return this.membership?.members ?? [];
  }

  get voters(): readonly Member[] {
    return this.configurations.at(-1)?.voters ?? [];
  }

  /** Undefined while the membership does not list this node. */
  get self(): Member | undefined {
    return this.members.find((member) => this.isSelf(member));
  }

  get membershipLsn(): number {
    return this.configurations.at(-1)?.lsn ?? 0;
  }

  isSelf(member: Member): boolean {
    return isSameMember(member, this.identity);
  }

  configurationAt(lsn: number): Configuration | undefined {
    return this.configurations.findLast((candidate) => candidate.lsn <= lsn);
  }

  saveVote(vote: Vote): void {
    assert(vote.term >= this.term, 'the term went backwards');
    this.vote = vote;
    this.wal.saveVote(vote);
  }

  append(entry: LogEntry): void {
    this.remember(entry);
    this.wal.append(entry);
    if (entry.kind === 'membership') this.onMembershipChange();
  }

  truncateFrom(lsn: number): void {
    this.log.truncateFrom(lsn);
    this.wal.truncateAfter(this.log.last);
    this.durableLsn = Math.min(this.durableLsn, lsn - 1);
    if (this.membershipLsn < lsn) return;
    this.configurations = this.configurations.filter((kept) => kept.lsn < lsn);
    this.onMembershipChange();
  }

  /**
   * Advances `durableLsn`, unless the synced entries were replaced during the write: their replacements are not on disk
   * yet.
   */
  markSynced(last: Position | null): void {
    if (last && (last.lsn < this.log.base.lsn || this.log.holds(last)))
      this.durableLsn = Math.max(this.durableLsn, last.lsn);
  }

  /** Memory keeps the entries after `keepAfterLsn`, for standbys that are still catching up. */
  compact(snapshot: StoredSnapshot, keepAfterLsn: number): void {
    this.wal.compact(snapshot);
    this.snapshotLsn = snapshot.lsn;
    this.log.forgetThrough(Math.min(snapshot.lsn, keepAfterLsn));
  }

  /** Entries after the snapshot stay if they follow from it: we may have acknowledged them. */
  install(snapshot: StoredSnapshot): void {
    const keepLog = this.log.holds(snapshot);
    this.wal.install(snapshot, keepLog);
    this.snapshotLsn = snapshot.lsn;
    if (keepLog) return this.log.forgetThrough(snapshot.lsn);
    this.restartAt(snapshot);
    this.durableLsn = 0;
    this.onMembershipChange();
  }

  private remember(entry: LogEntry): void {
    if (entry.kind === 'membership') this.configurations.push(configuration(entry));
    this.log.append(entry);
  }

  private restartAt(snapshot: StoredSnapshot): void {
    this.log.restartAt(snapshot);
    this.configurations = [configuration({ lsn: snapshot.lsn, payload: snapshot.membership })];
  }
}
