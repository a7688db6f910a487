import type { Usage } from '../../protocol/jobs.js';
import type { OutputChunk } from '../../protocol/output.js';
import { maxMessageLength, type AttemptKey, type Launch } from '../../protocol/worker-messages.js';
import type { EndFact } from './record.js';

/** They are called in this order, and possibly before the call that takes them has returned. */
export interface RunEvents {
  /** An adopted attempt has been running for `ageMs` already. */
  onStart(ageMs?: number): void;
  /** It holds more memory than its limit. Only this one can repeat. */
  onOverMemory(): void;
  onEnd(fact: EndFact): void;
}

/** The port to the machine's processes, which outlive the worker. */
export interface Runner {
  start(launch: Launch, events: RunEvents): void;
  /** Throws what starting it would fail with, as far as that can be told without starting it. */
  check(launch: Launch): void;
  /** Throws if no launch could work, whatever the job. */
  probe(): void;
  /** Follows an attempt that an earlier worker may have started. It never starts anything. */
  adopt(key: AttemptKey, events: RunEvents, memoryBytes?: number): void;
  /** Signals all of the attempt's processes, if it still runs. */
  signal(key: AttemptKey, signal: 'SIGTERM' | 'SIGKILL'): void;
  /** What it has used so far, if it still runs. */
  usage(key: AttemptKey): Usage | undefined;
  /** Undefined if there is no such output. Throws if it cannot be read. */
  readOutput(key: AttemptKey, offset: number): OutputChunk | undefined;
  /** Removes all that an ended attempt left, except its output. */
  discard(key: AttemptKey): void;
}

/** The cause comes last, so a long path loses its middle. */
export function shortened(message: string): string {
  return message.length > maxMessageLength ? `${message.slice(0, 900)}…${message.slice(-900)}` : message;
}

/** Only for an attempt of which no process was ever started, since the job may then be run elsewhere. */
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
