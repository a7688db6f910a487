// Preloaded into a controller. Each SIGUSR2 moves its wall clock two hours on, and logs its heap after a collection.
const now = Date.now;
let aheadMs = 0;
Date.now = () => now() + aheadMs;
process.on('SIGUSR2', () => {
  aheadMs += 2 * 3_600_000;
  globalThis.gc();
  console.log(JSON.stringify({ heapUsed: process.memoryUsage().heapUsed }));
});
