import { totalmem } from 'node:os';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/** For code, the young generation, events, requests and entries on their way. */
const workingBytes = 160 * 1024 * 1024;
const leastStateBytes = 8 * 1024 * 1024;
/** Of the memory that the process may have, the rest is buffers, and garbage that has not been collected. */
const heapShare = 0.75;
const leastGrowthPercent = 25;
const leastGrowthBytes = 128 * 1024 * 1024;
const checkEveryMs = 500;

/** A third, since a catch-up holds two states, running jobs grow, and the log since the last snapshot stays in memory. */
export function stateThatFits(): number {
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const heapBytes = Math.min(getHeapStatistics().heap_size_limit, heapShare * memoryBytes);
  return Math.max(leastStateBytes, Math.floor((heapBytes - workingBytes) / 3));
}

/**
 * A controller's heap is mostly rows that stay. Left to itself, V8 lets it grow fourfold between full collections, and
 * takes requests that wait for a commit for long-lived too.
 */
export function keepHeapTight(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
  setInterval(() => {
    const percent = Math.round((100 * leastGrowthBytes) / getHeapStatistics().used_heap_size);
    setFlagsFromString(`--heap-growing-percent=${Math.max(leastGrowthPercent, percent)}`);
  }, checkEveryMs).unref();
}
