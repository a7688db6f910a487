import assert from 'node:assert/strict';
import type { Clock } from '../../ports/clock.js';
import type { Logger } from '../../ports/logger.js';
import type { Refusal } from '../../protocol/result.js';
import { type Command, encodeEntry, type Fact } from '../../state/entries.js';
import { noveltyIn, tooNew } from '../../state/levels.js';
import type { State } from '../../state/state.js';
import type { Term } from '../consensus/replica.js';
import type { Settings } from '../settings.js';
import { Slices } from './slices.js';

/** One term as the parts of dispatch see it: the state, the time, and the one way for entries to reach the log. */
export class DispatchContext {
  readonly state: State;
  /** For timers. The date comes from `now`. */
  readonly clock: Clock;
  readonly logger: Logger;
  /** All of dispatch's work goes through this, so that none of it keeps heartbeats waiting. */
  readonly slices: Slices;
  /** The part of `time.steppedMs` already dealt with: steps from before this term, and those that `now` has noticed. */
  private steppedMs: number;

  constructor(
    readonly term: Term<State>,
    readonly settings: Settings,
  ) {
    this.state = term.state;
    this.clock = term.scope.clock;
    this.logger = term.scope.logger;
    this.slices = new Slices(this.clock, settings.sliceMs);
    this.steppedMs = term.time.steppedMs;
  }

  /** The cluster's time. If it has jumped, a `clockStep` fact is appended first, from level 2 on. */
  now(): number {
    const { time } = this.term;
    const now = time.now();
    const byMs = time.steppedMs - this.steppedMs;
    if (byMs === 0) return now;
    this.steppedMs = time.steppedMs;
    this.logger.warn({ byMs }, "the cluster's time has stepped");
    if (this.state.level >= 2) this.propose({ type: 'clockStep', byMs });
    return now;
  }

  /** Like `ClusterTime.ago`, but it also allows for the steps in the log, which may have come before our start. */
  ago(ageMs: number, options?: { doubtsAll: boolean }): number {
    const now = this.now();
    let [earliest, steppedSince] = [this.term.time.ago(ageMs, options), 0];
    for (const { at, byMs } of this.state.clusterRow.steps.toReversed()) {
      if (now - steppedSince - at >= ageMs) break;
      steppedSince += byMs;
      earliest = Math.min(earliest, now - ageMs - steppedSince);
    }
    return earliest;
  }

  /** A command's payload, unless it is too new for the cluster's level. */
  encode(command: Command): string | Refusal {
    const { level } = this.state;
    const novelty = noveltyIn(command, level);
    return novelty ? tooNew(novelty, level) : encodeEntry(command, this.now());
  }

  /**
   * Facts are appended in call order, and each is applied unless the term ends first. `at` gives the entry another date
   * than now, so that apply judges rightly the age of rows from before a step of the clock.
   */
  propose(fact: Fact, onApplied?: () => void, at = this.now()): void {
    const { level } = this.state;
    if (noveltyIn(fact, level)) assert.fail(`a ${fact.type} is too new for level ${level}`);
    this.term.retain(encodeEntry(fact, at), onApplied);
  }
}
