import type { Clock } from '../../ports/clock.js';
import { limits } from '../../protocol/limits.js';
import type { StepAnswer, StepCall, StepSpec } from '../../protocol/steps.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { attemptName } from './runner.js';
import { silenceAfter, Step, type RankEvents, type Ranks } from './step.js';

/** An attempt, as the place where steps run. */
export interface StepHost {
  /** False until its first process runs, and once that has ended. */
  readonly takesSteps: boolean;
  /** It has been sent STOP, which silences the callers that run in it. */
  readonly isSuspended?: boolean;
  startRanks(step: number, spec: StepSpec, events: RankEvents): Ranks;
  /** No call has come for `callerSilenceMs`. It may be repeated. */
  onSilence(): void;
}

interface Hosted {
  readonly host: StepHost;
  /** Every step that was ever started, which is what keeps one from starting again. */
  readonly started: Set<number>;
  readonly steps: Map<number, Step>;
  silenceMs: number;
  hasEnded: boolean;
}

const nothingMore: StepAnswer = { events: [], inputOffset: null, isOver: true };

/** The steps of all a worker's attempts. Each stays until its caller has taken its last event, or is gone. */
export class Steps {
  private readonly byAttempt = new Map<string, Hosted>();

  constructor(private readonly clock: Clock) {}

  /** No caller has anything left to take. */
  get isEmpty(): boolean {
    return [...this.byAttempt.values()].every(({ steps }) => steps.size === 0);
  }

  open(key: AttemptKey, host: StepHost): void {
    this.byAttempt.set(attemptName(key), { host, started: new Set(), steps: new Map(), silenceMs: 0, hasEnded: false });
  }

  /** The attempt has ended. */
  close(key: AttemptKey): void {
    const hosted = this.byAttempt.get(attemptName(key));
    if (hosted) hosted.hasEnded = true;
    if (hosted?.steps.size === 0) this.byAttempt.delete(attemptName(key));
  }

  /** Replies with nothing if there is no such step, and it cannot be started now. */
  call(key: AttemptKey, call: StepCall, reply: (answer: StepAnswer | undefined) => void): void {
    const hosted = this.byAttempt.get(attemptName(key));
    if (!hosted) return reply(undefined);
    hosted.silenceMs = silenceAfter(call, hosted.silenceMs);
    if (call.step !== 0 && call.start && !hosted.started.has(call.step))
      this.maybeStart(key, hosted, call.step, call.start);
    const step = hosted.steps.get(call.step);
    if (step) step.call(call, reply);
    else reply(call.step === 0 || hosted.started.has(call.step) ? nothingMore : undefined);
  }

  /** Callers could have been heard for this long. Time without a leader is not held against them. */
  countSilence(elapsedMs: number): void {
    for (const hosted of this.byAttempt.values()) {
      if (!hosted.host.isSuspended) for (const step of hosted.steps.values()) step.countSilence(elapsedMs);
      if (hosted.host.takesSteps && (hosted.silenceMs += elapsedMs) >= limits.callerSilenceMs) hosted.host.onSilence();
    }
  }

  private maybeStart(key: AttemptKey, hosted: Hosted, number: number, spec: StepSpec): void {
    const { host, started, steps } = hosted;
    if (hosted.hasEnded || !host.takesSteps || steps.size >= limits.steps) return;
    const start = (events: RankEvents): Ranks => host.startRanks(number, spec, events);
    const onSpent = (): void => {
      steps.delete(number);
      if (hosted.hasEnded) this.close(key);
    };
    started.add(number);
    steps.set(number, new Step(this.clock, spec.terminal !== undefined, start, onSpent));
  }
}
