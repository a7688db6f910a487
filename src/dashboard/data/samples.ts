import type { Status } from '../../protocol/status.js';
import type { LatencyHistogram, Telemetry } from '../../protocol/telemetry.js';

export const historyMs = 60_000;
/** Reports are timed as they arrive, so a rate over just one interval would show the network's jitter. */
const intervalsPerRate = 3;

/** The leader's work just before one of its reports. A latency is missing if nothing was timed. */
export interface Sample {
  readonly timeMs: number;
  readonly term: number;
  /** Entries of every kind, whether or not a request waited for them. */
  readonly commitsPerSecond: number;
  readonly commitMs: number | undefined;
  readonly fsyncMs: number | undefined;
}

interface Reading {
  readonly timeMs: number;
  readonly status: Status;
  readonly telemetry: Telemetry;
}

function meanMs(before: LatencyHistogram, after: LatencyHistogram): number | undefined {
  return after.count > before.count ? (after.sumMs - before.sumMs) / (after.count - before.count) : undefined;
}

export class Samples {
  samples: readonly Sample[] = [];
  private readings: readonly Reading[] = [];

  note(status: Status, telemetry: Telemetry): void {
    const { term, committedLsn } = status;
    const timeMs = performance.now();
    // One term has one leading process, so only within a term do the counters compare.
    const earlier = this.readings.filter((reading) => reading.status.term === term).slice(-intervalsPerRate);
    const [first, last] = [earlier[0], earlier.at(-1)];
    if (last && committedLsn < last.status.committedLsn) return;
    this.readings = [...earlier, { timeMs, status, telemetry }];
    if (!first || !last) return;
    const sample = {
      timeMs,
      term,
      commitsPerSecond: ((committedLsn - first.status.committedLsn) * 1000) / Math.max(1, timeMs - first.timeMs),
      commitMs: meanMs(last.telemetry.commitLatency, telemetry.commitLatency),
      fsyncMs: meanMs(last.telemetry.fsyncLatency, telemetry.fsyncLatency),
    };
    this.samples = [...this.samples.filter((kept) => timeMs - kept.timeMs < historyMs), sample];
  }
}
