import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const leastGrowthPercent = 25;
const leastGrowthBytes = 128 * 1024 * 1024;
const checkEveryMs = 500;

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
