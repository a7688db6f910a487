import type { Usage } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk, OutputRequest } from '../../protocol/output.js';
import type { Reply } from '../../protocol/result.js';
import type { Signal } from '../../protocol/signals.js';
import type { StepAnswer, StepCall } from '../../protocol/steps.js';
import type { AttemptKey, Excess, Launch, WorkerFact } from '../../protocol/worker-messages.js';

export type EndFact = Extract<WorkerFact, { type: 'jobFinish' | 'jobFail' }>;

/** They are called in this order, and possibly before the call that takes them has returned. */
export interface RunEvents {
  onStart(): void;
  /** It is being ended for this. */
  onExceeded(excess: Excess): void;
  /** None of its processes is left. */
  onEnd(fact: EndFact): void;
}

/** What release 1.0.0, whose worker enforced limits itself, has left on record of an attempt. */
export interface RecordedLimits {
  readonly timeLimitMs?: number;
  readonly memoryBytes?: number;
  readonly exceeded?: Excess;
}

/** The port to the machine's processes. They outlive the worker, and so does the enforcement of their limits. */
export interface Runner {
  start(launch: Launch, events: RunEvents): void;
  /** Answers with what starting it would fail with, as far as that can be told without starting it, or with null. */
  check(launch: Launch, answer: (problem: string | null) => void): void;
  /** Throws if no launch could work, whatever the job. */
  probe(): void;
  /** Follows an attempt that an earlier worker accepted. False, with no event, if it has provably never started. */
  adopt(key: AttemptKey, events: RunEvents, recorded: RecordedLimits): boolean;
  /** TERM to all its processes, or with `warns` its warning if it has one, and KILL after the grace. It may be repeated. */
  stop(key: AttemptKey, warns?: boolean): void;
  /** Delivers it, unless it has had one of that number or a higher one, from this worker or an earlier one. */
  signal(key: AttemptKey, number: number, signal: Signal): void;
  /** Answers with nothing if there is no such step, and it cannot be started now. */
  callStep(key: AttemptKey, call: StepCall, answer: (answer: StepAnswer | undefined) => void): void;
  /** The worker has had a leader for this long, so the callers of steps could have been heard. */
  countSilence(elapsedMs: number): void;
  /** The limit counts from the attempt's start. */
  changeTimeLimit(key: AttemptKey, timeLimitMs: number | null): void;
  /** What it has used so far, if it still runs. */
  usage(key: AttemptKey): Usage | undefined;
  /** Succeeds with undefined if there is no such output. */
  readOutput(request: OutputRequest, reply: Reply<OutputChunk | undefined>): void;
  /** Removes all that an ended attempt left, except its output. */
  discard(key: AttemptKey): void;
}

export function keyOf({ id, attempt }: AttemptKey): AttemptKey {
  return { id, attempt };
}

/** Names an attempt in tables and in files. */
export function attemptName({ id, attempt }: AttemptKey): string {
  return `${id}.${attempt}`;
}

/** Such an attempt only holds its share of the worker for steps. A process that does nothing takes its command's place. */
export function isHolder({ attached = false, nodeRank = 0 }: Launch): boolean {
  return attached || nodeRank > 0;
}

/** The cause comes last, so a long path loses its middle. */
export function shortened(message: string): string {
  return message.length > limits.workerMessageLength ? `${message.slice(0, 900)}…${message.slice(-900)}` : message;
}

/** Only for an attempt whose program was never run, since the job may then be run elsewhere. */
export function launchFailed({ id, attempt }: AttemptKey, message: string, isHopeless = false): EndFact {
  return {
    type: 'jobFail',
    id,
    attempt,
    reason: 'launch-failed',
    message: shortened(message),
    ...(isHopeless && { isHopeless }),
  };
}

export function lost({ id, attempt }: AttemptKey, message: string): EndFact {
  return { type: 'jobFail', id, attempt, reason: 'worker-lost', message };
}
