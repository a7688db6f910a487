import type { PendingCall } from './pending-call.js';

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
