import { quantile } from '../report/statistics.js';
import type { Cluster, Writer } from '../systems/cluster.js';
import type { Trial } from '../trial.js';

/** One caller alone would leave a just-in-time compiler cold. */
const leastWarmUpCallers = 64;
const warmUpWrites = 30_000;
const settlingWrites = 6000;

export interface Load {
  readonly perSecond: number;
  readonly medianMs: number;
  readonly p99Ms: number;
  /** Of all servers together, for each write. */
  readonly cpuMicroseconds: number;
}

/** Each caller writes again as soon as its last write is confirmed. A write that fails ends the measure. */
async function repeat(writer: Writer, callers: number, goesOn: () => boolean): Promise<number[]> {
  const latenciesMs: number[] = [];
  async function call(): Promise<void> {
    while (goesOn()) {
      const sentAt = performance.now();
      await writer.write();
      latenciesMs.push(performance.now() - sentAt);
    }
  }
  await Promise.all(Array.from({ length: callers }, call));
  return latenciesMs;
}

export async function writeMany(writer: Writer, count: number, callers = 512): Promise<void> {
  let left = count;
  await repeat(writer, callers, () => left-- > 0);
}

/**
 * Counts of writes, since that is what warms a compiler, with time limits for systems that are slow. What runs once a
 * batch is warmed only by many batches, so the second part is at the load that will be timed.
 */
export async function warmUp(trial: Trial, writer: Writer, inFlight: number): Promise<void> {
  const parts = [
    { callers: Math.max(inFlight, leastWarmUpCallers), writes: warmUpWrites, limitMs: trial.size(4000, 300) },
    { callers: inFlight, writes: settlingWrites, limitMs: trial.size(12_000, 100) },
  ];
  for (const { callers, writes, limitMs } of parts) {
    let left = writes;
    const deadline = performance.now() + limitMs;
    await repeat(writer, callers, () => left-- > 0 && performance.now() < deadline);
  }
}

export async function timeLoad(trial: Trial, cluster: Cluster, writer: Writer, inFlight: number): Promise<Load> {
  const cpu = (): number => cluster.servers.reduce((sum, server) => sum + server.cpuMicroseconds(), 0);
  const [cpuBefore, startedAt] = [cpu(), performance.now()];
  const deadline = startedAt + trial.size(3000, 700);
  const latenciesMs = await repeat(writer, inFlight, () => performance.now() < deadline);
  return {
    perSecond: (latenciesMs.length * 1000) / (performance.now() - startedAt),
    cpuMicroseconds: (cpu() - cpuBefore) / latenciesMs.length,
    medianMs: quantile(latenciesMs, 0.5),
    p99Ms: quantile(latenciesMs, 0.99),
  };
}

/** The same warm-up and the same load for every system. It closes the writer. */
export async function steadyLoad(trial: Trial, cluster: Cluster, opened: Writer, inFlight: number): Promise<Load> {
  await using writer = opened;
  await warmUp(trial, writer, inFlight);
  return await timeLoad(trial, cluster, writer, inFlight);
}
