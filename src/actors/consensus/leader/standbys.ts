import { isSameMember, type Member } from '../../../raft/membership.js';
import { isMajority } from '../../../raft/quorum.js';
import type { CommitEngine } from '../commit-engine.js';
import type { LogStore } from '../log-store.js';
import type { Peers } from '../peers/peers.js';
import type { Scope } from '../scope.js';
import type { Snapshots } from '../snapshots/snapshots.js';
import { Standby, type Replication } from './standby.js';

/** A leader's standbys, one for each other member, and whether they make a majority. */
export class Standbys {
  private readonly byIncarnation = new Map<string, Standby>();

  constructor(
    private readonly scope: Scope,
    private readonly store: LogStore,
    private readonly commits: CommitEngine,
    private readonly peers: Peers,
    private readonly snapshots: Snapshots,
    private readonly leader: Replication,
  ) {}

  [Symbol.iterator](): Iterator<Standby> {
    return this.byIncarnation.values();
  }

  of({ incarnation }: Pick<Member, 'incarnation'>): Standby | undefined {
    return this.byIncarnation.get(incarnation);
  }

  /**
   * Creates and dismisses standbys to match the membership. A learner gets a standby only once the entry that lists it
   * has committed. So a heartbeat proves to a node that is being replaced that its old incarnation is gone for good.
   */
  refresh(): void {
    const { scope, store, commits, peers, snapshots } = this;
    const committed = store.configurationAt(commits.committedLsn)?.membership.members ?? [];
    const members = store.members.filter(
      (member) =>
        !this.store.isSelf(member) && (member.voter || committed.some((listed) => isSameMember(listed, member))),
    );
    for (const standby of this) {
      if (!members.some((member) => isSameMember(member, standby.member))) this.dismiss(standby);
    }
    for (const member of members) {
      const standby = this.of(member) ?? new Standby(scope, store, commits, snapshots, this.leader, member);
      this.byIncarnation.set(member.incarnation, standby);
      standby.member = member;
    }
    for (const standby of this) standby.connect(peers.linkTo(standby.member));
    this.leader.onModeChange();
  }

  /** One number, such as an LSN, for each configured voter: `own` for this node, and 0 for a voter with no standby. */
  marksOfVoters(own: number, markOf: (standby: Standby) => number): number[] {
    return this.store.voters.map((voter) => {
      if (this.store.isSelf(voter)) return own;
      const standby = this.of(voter);
      return standby ? markOf(standby) : 0;
    });
  }

  /** Whether a majority of `voters` can take new entries now. */
  hasQuorum(voters = this.store.voters): boolean {
    return isMajority(voters, (voter) => this.store.isSelf(voter) || this.of(voter)?.mode === 'streaming');
  }

  /** No majority has been heard for the longest election timeout, so another may lead by now. */
  areOutOfTouch(): boolean {
    const { scope, store } = this;
    const maxSilentTicks = (2 * scope.settings.electionTimeoutMs) / scope.settings.heartbeatMs;
    const isHeard = (voter: Member): boolean => (this.of(voter)?.silentTicks ?? Infinity) < maxSilentTicks;
    return !isMajority(store.voters, (voter) => this.store.isSelf(voter) || isHeard(voter));
  }

  /** The oldest LSN after which a connected standby still needs the log. */
  neededAfterLsn(): number {
    return Math.min(...[...this].map((standby) => standby.needsAfterLsn));
  }

  /** Every standby, connected or not, has acknowledged the log up to here. */
  ackedByAllLsn(): number {
    return Math.min(...[...this].map((standby) => standby.progress.ackedLsn));
  }

  /** The named voter, or else the one furthest along, provided that it could lead at once. */
  successor(name: string | undefined): Member | undefined {
    return [...this]
      .filter(({ member, mode, wantsSnapshot }) => member.voter && mode === 'streaming' && !wantsSnapshot)
      .filter(({ member }) => name === undefined || member.name === name)
      .sort((a, b) => b.progress.ackedLsn - a.progress.ackedLsn || a.silentTicks - b.silentTicks)[0]?.member;
  }

  stop(): void {
    for (const standby of this) this.dismiss(standby);
  }

  private dismiss(standby: Standby): void {
    standby.stop();
    this.byIncarnation.delete(standby.member.incarnation);
  }
}
