import type { Clock } from '../../ports/clock.js';

/** Node fires a longer timer at once. */
const longestTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  defer: (task) => void setImmediate(task),
  after(delayMs, task) {
    let timer: NodeJS.Timeout;
    let immediate: NodeJS.Immediate | undefined;
    function wait(remainingMs: number): void {
      timer = setTimeout(
        () => {
          if (remainingMs > longestTimerMs) wait(remainingMs - longestTimerMs);
          // Immediates run after the poll phase, so sockets are read before the timer is believed.
          else immediate = setImmediate(task);
        },
        Math.min(remainingMs, longestTimerMs),
      );
    }
    wait(delayMs);
    return () => {
      clearTimeout(timer);
      clearImmediate(immediate);
    };
  },
};
