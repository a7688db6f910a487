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

export function launchFailed({ id, attempt }: AttemptKey, message: string): EndFact {
  // The cause comes last, so a long path loses its middle.
  const shortened = message.length > maxMessageLength ? `${message.slice(0, 900)}…${message.slice(-900)}` : message;
  return { type: 'jobFail', id, attempt, reason: 'launch-failed', message: shortened };
}

export function lost({ id, attempt }: AttemptKey, message: string): EndFact {
  return { type: 'jobFail', id, attempt, reason: 'worker-lost', message };
}
