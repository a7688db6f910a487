import { useEffect, useState } from 'preact/hooks';
import type { Failure } from '../../protocol/errors.js';
import type { Result } from '../../protocol/result.js';

const pollIntervalMs = 1000;

/** Neither while loading; both while the last good value is shown through a passing failure. */
export interface Polled<Value> {
  readonly value?: Value;
  readonly error?: Failure;
}

/** Loads again and again, one load at a time, and starts afresh when `subject` changes. */
export function usePolled<Value>(subject: string, load: () => Promise<Result<Value>>): Polled<Value> {
  const [polled, setPolled] = useState<Polled<Value> & { subject?: string }>({});
  useEffect(() => {
    let isWanted = true;
    let timer: number | undefined;
    let value: Value | undefined;
    async function poll(): Promise<void> {
      const result = await load();
      if (!isWanted) return;
      if (result.ok) value = result.value;
      else if (!result.error.retriable) value = undefined;
      setPolled({ subject, value, error: result.ok ? undefined : result.error });
      timer = setTimeout(() => void poll(), pollIntervalMs);
    }
    void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [subject]);
  return polled.subject === subject ? polled : {};
}
