import { isSameMember, type Member } from '../../raft/membership.js';
import { isMajority } from '../../raft/quorum.js';
import type { Replica } from '../replica.js';
import { Standby, type Term } from './standby.js';

/** A leader's standbys, and what can be said of them together. */
export class Standbys {
  private readonly byIncarnation = new Map<string, Standby>();

  constructor(
    private readonly replica: Replica,
    private readonly leader: Term,
  ) {}

  [Symbol.iterator](): Iterator<Standby> {
    return this.byIncarnation.values();
  }

  of({ incarnation }: Pick<Member, 'incarnation'>): Standby | undefined {
    return this.byIncarnation.get(incarnation);
  }

  /**
   * One standby for each other member. A learner gets its own only once the entry that lists it has committed, so
   * that hearing from a leader proves to a replacement that its old self is gone for good.
   */
  refresh(): void {
    const { store, commits, peers } = this.replica;
    const committed = store.configurationAt(commits.committedLsn)?.membership.members ?? [];
    const members = store.members.filter(
      (member) =>
        !this.replica.isSelf(member) && (member.voter || committed.some((listed) => isSameMember(listed, member))),
    );
    for (const standby of this) {
      if (!members.some((member) => isSameMember(member, standby.member))) this.dismiss(standby);
    }
    for (const member of members) {
      const standby = this.of(member) ?? new Standby(this.replica, this.leader, member);
      this.byIncarnation.set(member.incarnation, standby);
      standby.member = member;
    }
    for (const standby of this) standby.connect(peers.linkTo(standby.member));
    this.leader.onModeChange();
  }

  /** One mark for each configured voter, whether or not it has a standby yet. */
  marksOfVoters(own: number, markOf: (standby: Standby) => number): number[] {
    return this.replica.store.voters.map((voter) => {
      if (this.replica.isSelf(voter)) return own;
      const standby = this.of(voter);
      return standby ? markOf(standby) : 0;
    });
  }

  /** Whether a majority of `voters` can take new entries now. */
  hasQuorum(voters = this.replica.store.voters): boolean {
    return isMajority(voters, (voter) => this.replica.isSelf(voter) || this.of(voter)?.mode === 'streaming');
  }

  /** No majority has been heard for the longest election timeout, so another may lead by now. */
  areOutOfTouch(): boolean {
    const { store, settings } = this.replica;
    const maxSilentTicks = (2 * settings.electionTimeoutMs) / settings.heartbeatMs;
    const isHeard = (voter: Member): boolean => (this.of(voter)?.silentTicks ?? Infinity) < maxSilentTicks;
    return !isMajority(store.voters, (voter) => this.replica.isSelf(voter) || isHeard(voter));
  }

  /** The oldest LSN after which a connected standby still needs the log. */
  neededAfterLsn(): number {
    return Math.min(...[...this].map((standby) => standby.needsAfterLsn));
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
