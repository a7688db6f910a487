import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `probe` returns something truthy without throwing, and returns it. */
export async function eventually<T>(what: string, probe: () => T | Promise<T>, deadlineMs = 60_000) {
  const deadline = Date.now() + deadlineMs;
  let cause;
  do {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(25);
  } while (Date.now() < deadline);
  throw new Error(`gave up after ${deadlineMs} ms waiting for ${what}${cause ? `: ${String(cause)}` : ''}`);
}
