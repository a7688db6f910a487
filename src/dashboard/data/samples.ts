import type { Status } from '../../protocol/status.js';
import type { LatencyHistogram, Telemetry } from '../../protocol/telemetry.js';

export const historyMs = 60_000;

/** The leader's work between two of its reports. A latency is missing if nothing was timed. */
export interface Sample {
  readonly timeMs: number;
  readonly term: number;
  readonly commitsPerSecond: number;
  readonly commitMs: number | undefined;
  readonly fsyncMs: number | undefined;
}

function meanMs(before: LatencyHistogram, after: LatencyHistogram): number | undefined {
  return after.count > before.count ? (after.sumMs - before.sumMs) / (after.count - before.count) : undefined;
}

export class Samples {
  samples: readonly Sample[] = [];
  private last: { timeMs: number; term: number; telemetry: Telemetry } | undefined;

  note({ term }: Status, telemetry: Telemetry): void {
    const { last } = this;
    const timeMs = performance.now();
    this.last = { timeMs, term, telemetry };
    // One term has one leading process, so only within a term do the counters compare.
    if (last?.term !== term) return;
    const commits = telemetry.commitLatency.count - last.telemetry.commitLatency.count;
    const sample = {
      timeMs,
      term,
      commitsPerSecond: (commits * 1000) / (timeMs - last.timeMs),
      commitMs: meanMs(last.telemetry.commitLatency, telemetry.commitLatency),
      fsyncMs: meanMs(last.telemetry.fsyncLatency, telemetry.fsyncLatency),
    };
    this.samples = [...this.samples.filter((kept) => timeMs - kept.timeMs < historyMs), sample];
  }
}
