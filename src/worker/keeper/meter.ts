import type { Usage } from '../../protocol/jobs.js';
import { residentOf, shareOf, type Process } from '../system/proc.js';

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/** What one attempt has used. */
export class Meter {
  /** The most that a sample has found. The memory limit is held against this. */
  sampledPeakBytes = 0;
  private peakBytes = 0;
  private mappedFileBytes = 0;
  private reapedCpuMs = 0;
  private cpuMs = 0;

  get usage(): Usage {
    const maxRssBytes = Math.round(Math.max(this.peakBytes, this.sampledPeakBytes));
    return { cpuMs: Math.round(Math.max(this.cpuMs, this.reapedCpuMs)), maxRssBytes };
  }

  /** Takes in totals from another source. */
  raiseTo({ cpuMs, maxRssBytes }: Usage): void {
    this.cpuMs = Math.max(this.cpuMs, cpuMs);
    this.peakBytes = Math.max(this.peakBytes, maxRssBytes);
  }

  /** The kernel knows the peak of an ended process even if no sample saw it, but counts mapped files in it. */
  countEnded({ cpuMs, maxRssBytes }: Usage): void {
    this.reapedCpuMs += cpuMs;
    this.raiseTo({ cpuMs: 0, maxRssBytes: maxRssBytes - this.mappedFileBytes });
  }

  async sample(processes: readonly Process[]): Promise<void> {
    this.cpuMs = Math.max(this.cpuMs, this.reapedCpuMs + sum(processes.map(({ cpuMs }) => cpuMs)));
    const live = processes.filter(({ isZombie }) => !isZombie);
    const residents = live.map(residentOf);
    for (const { mappedFileBytes } of residents) this.mappedFileBytes = Math.max(this.mappedFileBytes, mappedFileBytes);
    let bytes = sum(residents.map(({ heldBytes }) => heldBytes));
    // That sum counts a shared page once for each process. The shares are read twice, because a process that ends
    // during one pass leaves its share to be counted again in the others.
    for (let pass = 0; pass < 2 && live.length > 1 && bytes > this.sampledPeakBytes; pass++) {
      let shares = 0;
      for (const process of live) shares += await shareOf(process);
      bytes = Math.min(bytes, shares);
    }
    this.sampledPeakBytes = Math.max(this.sampledPeakBytes, bytes);
  }
}
