import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../src/protocol/errors.js';

/** Polls until `probe` gives something other than false or undefined without throwing, and returns it. */
export async function until<T>(
  what: string,
  probe: () => Promise<T | false | undefined> | T | false | undefined,
  { everyMs = 20, deadlineMs = 120_000 } = {},
): Promise<T> {
  const deadline = performance.now() + deadlineMs;
  let cause = '';
  while (performance.now() < deadline) {
    try {
      const value = await probe();
      if (value !== false && value !== undefined) return value;
    } catch (error) {
      cause = `: ${messageOf(error)}`;
    }
    await sleep(everyMs);
  }
  throw new Error(`gave up after ${deadlineMs / 1000} s of waiting for ${what}${cause}`);
}
