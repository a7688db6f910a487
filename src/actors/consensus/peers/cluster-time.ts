import type { Clock } from '../../../ports/clock.js';
import type { Member } from '../../../raft/membership.js';
import type { MessageOf } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import { majorityOf } from '../../../raft/quorum.js';
import type { LogStore } from '../log-store.js';

/** Two clocks agree if they differ by at most this. Only a larger jump of the time counts as a step. */
export const toleratedSkewMs = 2000;
export const compareClocksEveryMs = 1000;
const readingLifeMs = 5000;
/** With no agreed time, a clock may be this far behind the log's latest time and still be chosen. */
const toleratedLagMs = 300_000;
const maxRememberedSteps = 64;

/** A clock is held as its offset from our monotonic one, so a step of our own wall clock changes no other. */
interface Reading {
  readonly offsetMs: number;
  /** Half the round trip. */
  readonly errorMs: number;
}

interface PeerReading extends Reading {
  /** What that peer last saw a majority agree on, if it ever did. */
  readonly agreedOffsetMs: number | undefined;
  readonly heardAt: number;
}

function agree(one: Reading, other: Reading): boolean {
  return Math.abs(one.offsetMs - other.offsetMs) <= toleratedSkewMs + one.errorMs + other.errorMs;
}

/**
 * The time that entries are stamped with. It is the first of these that there is:
 *
 *   a clock that a majority of the voters agree with, our own if possible
 *   the last such time, here or at a peer, carried forward by the monotonic clock
 *   the earliest clock that is not behind the log
 */
export class ClusterTime {
  /** The sum of the steps that this time has taken. */
  steppedMs = 0;
  private offsetMs: number;
  private ownOffsetMs: number;
  private hasAgreed = false;
  /** Rows may have been stamped by the present offset. */
  private isInUse = false;
  private readonly readings = new Map<string, PeerReading>();
  private readonly formerOffsets: { offsetMs: number; readonly until: number }[] = [];
  /**
   * The offset at which the log's latest time would be the moment of our start. The time that seems to have passed
   * between the two may be a clock step, so `ago` does not count it until a second clock agrees with the time.
   */
  private gap: { readonly offsetMs: number; readonly until: number } | undefined;
  private isConfirmed = false;

  /** `latestLogged` gives the latest time in the state, if that holds any. */
  constructor(
    private readonly clock: Clock,
    private readonly store: LogStore,
    private readonly latestLogged: () => number | undefined,
  ) {
    this.offsetMs = this.ownOffsetMs = clock.now() - clock.monotonic();
  }

  /** Called once the log has been replayed. */
  resume(): void {
    const [latest, until] = [this.latestLogged(), this.clock.monotonic()];
    this.gap = latest === undefined ? undefined : { offsetMs: latest - until, until };
    this.decide();
  }

  now(): number {
    const { clock } = this;
    const [own, monotonic] = [clock.now(), clock.monotonic()];
    if (Math.abs(own - monotonic - this.ownOffsetMs) > toleratedSkewMs) this.decide();
    this.isInUse = true;
    return this.offsetMs === this.ownOffsetMs ? own : Math.round(monotonic + this.offsetMs);
  }

  /**
   * A cutoff: anything stamped at or before it is at least `ageMs` old, despite any clock steps that we have seen. With
   * `doubtsAll`, the gap between the log's latest time and our start never counts as age, even if a majority agrees.
   */
  ago(ageMs: number, { doubtsAll = false } = {}): number {
    const now = this.now();
    const then = this.clock.monotonic() - ageMs;
    const gap = this.isConfirmed && !doubtsAll ? undefined : this.gap;
    const offsets = [...this.formerOffsets, gap].flatMap((former) =>
      former && former.until > then ? former.offsetMs : [],
    );
    return Math.min(now - ageMs, then + Math.min(...offsets));
  }

  /** How far a member's own clock is ahead, and whether that is too far, if there is a reading of it. */
  skewOf(member: Member): { readonly skewMs: number; readonly isOff: boolean } | undefined {
    const reading = this.readingOf(member);
    const cluster = { offsetMs: this.offsetMs, errorMs: 0 };
    return reading && { skewMs: Math.round(reading.offsetMs - this.offsetMs), isOff: !agree(reading, cluster) };
  }

  /** Asks a peer for its clock, unless it speaks only wire version 1: release 1.0.0 hangs up on that message. */
  ask(peer: Peer): void {
    if (peer.hello.versions.max >= 2) peer.send({ type: 'clockAsked', askedAt: this.clock.monotonic() });
  }

  receive(peer: Peer, message: MessageOf<'clockAsked' | 'clockTold'>): void {
    const { clock } = this;
    const { askedAt } = message;
    const heardAt = clock.monotonic();
    if (message.type === 'clockAsked') {
      const agreedMs = this.hasAgreed ? heardAt + this.offsetMs : null;
      return peer.send({ type: 'clockTold', askedAt, ownMs: clock.now(), agreedMs });
    }
    if (heardAt - askedAt > readingLifeMs) return;
    const errorMs = (heardAt - askedAt) / 2;
    const toldAt = askedAt + errorMs;
    const agreedOffsetMs = message.agreedMs === null ? undefined : message.agreedMs - toldAt;
    this.readings.set(peer.hello.incarnation, { offsetMs: message.ownMs - toldAt, errorMs, agreedOffsetMs, heardAt });
    this.decide();
  }

  decide(): void {
    const { clock } = this;
    const { voters } = this.store;
    const monotonic = clock.monotonic();
    for (const [peer, { heardAt }] of this.readings)
      if (monotonic - heardAt > readingLifeMs) this.readings.delete(peer);
    this.ownOffsetMs = clock.now() - monotonic;
    const own = { offsetMs: this.ownOffsetMs, errorMs: 0 };
    const clocks = voters.flatMap((voter) => this.readingOf(voter) ?? []);
    const supportOf = (candidate: Reading): number => clocks.filter((other) => agree(candidate, other)).length;
    const agreed = [own, ...clocks.toSorted((a, b) => a.errorMs - b.errorMs)].find(
      (candidate) => supportOf(candidate) >= majorityOf(voters.length),
    );
    if (agreed && supportOf(agreed) > 1) this.isConfirmed = true;
    const known = agreed?.offsetMs ?? this.carriedOffset();
    const offsetMs = known ?? this.guessOffset([own, ...clocks], monotonic);
    this.adopt(agree(own, { offsetMs, errorMs: 0 }) ? own.offsetMs : offsetMs, monotonic);
    this.hasAgreed = known !== undefined;
    this.isInUse ||= this.hasAgreed;
  }

  private readingOf(member: Member): Reading | undefined {
    const isSelf = this.store.isSelf(member);
    return isSelf ? { offsetMs: this.ownOffsetMs, errorMs: 0 } : this.readings.get(member.incarnation);
  }

  private carriedOffset(): number | undefined {
    if (this.hasAgreed) return this.offsetMs;
    return [...this.readings.values()].find(({ agreedOffsetMs }) => agreedOffsetMs !== undefined)?.agreedOffsetMs;
  }

  /** Picks the earliest plausible clock: too early a time only delays purges, while too late a time purges too soon. */
  private guessOffset(clocks: readonly Reading[], monotonic: number): number {
    const offsets = clocks.map(({ offsetMs }) => offsetMs).sort((a, b) => a - b);
    const least = (this.latestLogged() ?? -Infinity) - monotonic - toleratedLagMs;
    return offsets.find((offsetMs) => offsetMs >= least) ?? Math.max(...offsets);
  }

  private adopt(offsetMs: number, monotonic: number): void {
    const { formerOffsets } = this;
    if (this.isInUse && Math.abs(offsetMs - this.offsetMs) > toleratedSkewMs) {
      this.steppedMs += Math.round(offsetMs - this.offsetMs);
      formerOffsets.push({ offsetMs: this.offsetMs, until: monotonic });
      const [oldest, next] = formerOffsets;
      if (oldest && next && formerOffsets.length > maxRememberedSteps) {
        next.offsetMs = Math.min(oldest.offsetMs, next.offsetMs);
        formerOffsets.shift();
      }
    }
    this.offsetMs = offsetMs;
  }
}
