// Preloaded into a controller. Each SIGUSR2 lets two hours pass, and logs its heap after a collection.
const [now, monotonic] = [Date.now, performance.now.bind(performance)];
let aheadMs = 0;
Date.now = () => now() + aheadMs;
performance.now = () => monotonic() + aheadMs;
process.on('SIGUSR2', () => {
  aheadMs += 2 * 3_600_000;
  globalThis.gc();
  console.log(JSON.stringify({ heapUsed: process.memoryUsage().heapUsed }));
});
