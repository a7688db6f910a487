import { useEffect, useRef, useState } from 'preact/hooks';
import type { Failure } from '../../protocol/errors.js';
import type { Result } from '../../protocol/result.js';

/** A slow load is followed by a pause this many times as long, so that an open page never keeps a leader busy. */
const pausePerLoad = 4;
const maxBackoffMs = 15_000;

/** Neither while loading; both while the last good value is shown through a passing failure. */
export interface Polled<Value> {
  readonly value?: Value;
  readonly error?: Failure;
}

const restarts = new Set<() => void>();

/** For when the page itself has changed something. */
export function reloadAll(): void {
  for (const restart of restarts) restart();
}

/** Loads again and again, one load at a time, and starts afresh when `subject` changes. */
export function usePolled<Value>(subject: string, load: () => Promise<Result<Value>>, everyMs = 1000): Polled<Value> {
  const [polled, setPolled] = useState<Polled<Value> & { subject?: string }>({});
  const latestLoad = useRef(load);
  latestLoad.current = load;
  useEffect(() => {
    let isWanted = true;
    /** Undefined during a load. */
    let timer: ReturnType<typeof setTimeout> | undefined;
    let value: Value | undefined;
    async function poll(): Promise<void> {
      timer = undefined;
      const startedAt = performance.now();
      const result = await latestLoad.current();
      if (!isWanted) return;
      if (result.ok) value = result.value;
      else if (!result.error.retriable) value = undefined;
      setPolled({ subject, value, error: result.ok ? undefined : result.error });
      const backoffMs = Math.min(maxBackoffMs, pausePerLoad * (performance.now() - startedAt));
      timer = setTimeout(() => void poll(), result.ok ? Math.max(everyMs, backoffMs) : 1000);
    }
    function restart(): void {
      if (timer === undefined) return;
      clearTimeout(timer);
      void poll();
    }
    restarts.add(restart);
    void poll();
    return () => {
      isWanted = false;
      restarts.delete(restart);
      clearTimeout(timer);
    };
  }, [subject]);
  return polled.subject === subject ? polled : {};
}
