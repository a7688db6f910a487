import type { Failure } from '../protocol/errors.js';

/** One listener for each signal, however many calls share it: an EventTarget slows and warns when it has many. */
export class AbortWatch {
  private readonly watched = new Map<AbortSignal, Set<PendingCall>>();

  constructor(private readonly onAbort: (call: PendingCall) => void) {}

  add(call: PendingCall): void {
    if (!call.signal) return;
    const calls = this.watched.get(call.signal) ?? new Set();
    if (calls.size === 0) call.signal.addEventListener('abort', this.listener);
    this.watched.set(call.signal, calls.add(call));
  }

  delete(call: PendingCall): void {
    if (!call.signal) return;
    const calls = this.watched.get(call.signal);
    if (!calls?.delete(call) || calls.size > 0) return;
    this.watched.delete(call.signal);
    call.signal.removeEventListener('abort', this.listener);
  }

  private readonly listener = ({ target }: Event): void => {
    for (const call of this.watched.get(target as AbortSignal) ?? []) this.onAbort(call);
  };
}

/** Calls wait in separate destinations, so that neither long polls nor a missing leader hold up the calls that could go. */
export type Destination = 'anywhere' | 'poll' | 'leader';

/** A call from when it is made until it is settled. It is in one place at a time: a destination, a link or at rest. */
export interface PendingCall {
  readonly id: number;
  readonly operation: string;
  /** Encoded once, so every resend is the same call. */
  readonly text: string;
  readonly bytes: number;
  readonly destination: Destination;
  /** Commands have one, and nothing else does. */
  readonly key: string | undefined;
  /** Whether its answer says where "now" is in the log. No later call may take effect until that is known. */
  readonly fixesNow: boolean;
  readonly signal: AbortSignal | undefined;
  readonly retryForMs: number;
  readonly resolve: (output: unknown) => void;
  readonly reject: (error: Error) => void;
  isInFlight: boolean;
  isSettled: boolean;
  /** Whether it has had to be sent again. */
  hasFailed: boolean;
  /** When it first met trouble. Waiting for its turn on a healthy link is not trouble, nor is a silence that ends. */
  troubledAt: number | undefined;
  /** The last failure that left a command's outcome unknown. */
  doubt: Failure | undefined;
}

export function mayHaveTakenEffect(call: PendingCall): boolean {
  return call.key !== undefined && (call.isInFlight || call.doubt !== undefined);
}
