import type { Resolution } from '../../machines/commit.js';
import { latencyBoundsMs, type LatencyHistogram } from '../../protocol/telemetry.js';

class Histogram implements LatencyHistogram {
  count = 0;
  sumMs = 0;
  readonly buckets = latencyBoundsMs.map(() => 0);

  observe(elapsedMs: number): void {
    const index = latencyBoundsMs.findIndex((boundMs) => elapsedMs <= boundMs);
    this.count++;
    this.sumMs += elapsedMs;
    if (index >= 0) this.buckets[index] = (this.buckets[index] ?? 0) + 1;
  }
}

/** Plain counters, cheap enough for the commit path. They outlive terms and logs, and decide nothing. */
export class Meters {
  readonly resolutions: Record<Resolution, number> = { ack: 0, timeout: 0, demotion: 0, truncation: 0, quorumLost: 0 };
  readonly refusals: Record<string, number> = { no_leader: 0, no_quorum: 0, not_ready: 0, fenced: 0 };
  readonly commitLatency = new Histogram();
  readonly fsyncLatency = new Histogram();

  refused(code: string): void {
    this.refusals[code] = (this.refusals[code] ?? 0) + 1;
  }
}
